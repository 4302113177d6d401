"""Encoders: from typed columns to the float32 matrices that learners read."""

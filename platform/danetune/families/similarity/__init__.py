"""Shared code of the families that learn a distance between rows and predict from nearby rows."""

"""Saved models: their manifest, and writing, loading and predicting with them."""

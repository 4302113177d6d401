"""The run folder: its records, its store, and the fits that fill them."""

"""A model on later rows: whether the rows have drifted, and whether another model is better."""

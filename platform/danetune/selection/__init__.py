"""Which models to deliver, and what can be said of their scores."""

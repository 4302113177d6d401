"""`danetune serve`: one model behind an HTTP API."""

"""What to fit next, and with what resources."""

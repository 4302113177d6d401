"""Parsers from one raw column to values of one kind. Each cell is parsed independently."""

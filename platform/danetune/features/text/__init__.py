"""Text columns: from cells to tokens, to a bag of terms, and to a few numbers."""

"""The DANet network. `inference` needs NumPy alone, so nothing is imported here."""

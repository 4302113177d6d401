"""The one trainer that all nets share. `params` and `outputs` need no torch."""

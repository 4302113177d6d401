"""From a run's records to the bundles in `models/`."""

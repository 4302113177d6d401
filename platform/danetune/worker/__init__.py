"""One fit on a worker: its callback, its teacher and the export of its model."""

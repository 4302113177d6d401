"""Which fit runs next, for how long, and with what resources. `policy.py` is the place to start."""

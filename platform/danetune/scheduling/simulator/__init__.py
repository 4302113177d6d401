"""Run the real scheduler on any cluster in simulated time. A tool for developers and tests.

`workload` says how long each fit takes and what it scores, `nodes` stands in for Ray, `engine`
runs the events, and `usage` sums up where the time went.
"""

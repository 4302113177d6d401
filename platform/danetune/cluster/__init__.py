"""All of Ray: its start, the nodes, shared shards, and Tune's searcher, scheduler and trainable."""

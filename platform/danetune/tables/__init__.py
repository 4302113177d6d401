"""Tables: readers, the schema, the target, splits and Arrow shards."""

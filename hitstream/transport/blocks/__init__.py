"""Records that each hold a block of events or of results, as columns in MessagePack."""

"""The operator's reads and writes. Each topic's `add_to` registers its controllers."""

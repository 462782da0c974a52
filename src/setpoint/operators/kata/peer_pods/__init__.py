"""The objects and decisions of peer pods, which run each in a cloud VM of its own. No I/O."""

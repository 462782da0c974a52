"""A pass's writes. Each subscribes to what it sets, and is skipped if it would change nothing."""

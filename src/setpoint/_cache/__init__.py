"""Private: list-and-watch, stores, indexes and subscriptions."""

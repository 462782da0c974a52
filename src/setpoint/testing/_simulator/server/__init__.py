"""The in-memory API server. It knows nothing of time, chance or faults."""

"""Private: runs operators against an in-memory API server, in virtual time, under seeded faults."""

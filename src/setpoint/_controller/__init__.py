"""What decides when a pass runs: each controller's keys, work queue and workers."""

"""One pass, which is one call of a reconcile function: its Context, reads, writes and failures."""

"""Open Cluster Management's add-on manager and add-on library. Only `addon` is public."""

"""All that reads or writes the cluster, by topic. Each module lists the kinds that it uses."""

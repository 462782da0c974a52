"""One cluster as the operator sees it: its client, cache and Events, and who may use which kinds."""

"""The built-in kinds of Kubernetes, one generated module per API group and version."""

"""Private: kubeconfig, credentials, the transport and typed requests."""

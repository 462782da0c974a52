"""Private: routers for OpenShift's IngressControllers, and the `ingress` ClusterOperator."""

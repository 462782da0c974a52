"""The built-in kinds, one module per API group and version.

They are generated from the OpenAPI documents of Kubernetes, by the Kubernetes Authors, under Apache-2.0.
"""

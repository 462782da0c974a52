"""The client of `karmada-scheduler-estimator`, which sees a member cluster's nodes and quotas.

`wire` has the messages, `address` finds an estimator, `channel` speaks gRPC to it, and `pool` keeps one
connection for each cluster. Only `channel` needs grpcio.
"""

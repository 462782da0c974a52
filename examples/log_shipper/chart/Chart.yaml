apiVersion: v2
name: log-shipper
description: Ships the logs of a managed cluster's nodes
version: 1.4.0

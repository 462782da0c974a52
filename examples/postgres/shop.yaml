apiVersion: postgres.example.com/v1
kind: Role
metadata:
  name: shop
spec:
  name: shop
  rotateEvery: 720h
---
apiVersion: postgres.example.com/v1
kind: Database
metadata:
  name: orders
spec:
  name: orders
  owner: shop
  deletionPolicy: Delete

apiVersion: apps.example.com/v1
kind: App
metadata:
  name: shop
spec:
  image: example.com/shop:1
  migrate: [shop, migrate]
  ingress:
    host: shop.example.com
  monitor: {}
  extras:
    - apiVersion: policy/v1
      kind: PodDisruptionBudget
      metadata:
        name: shop
      spec:
        maxUnavailable: 1
        selector:
          matchLabels:
            app.kubernetes.io/instance: shop

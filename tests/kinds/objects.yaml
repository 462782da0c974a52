# Objects as users write them. The server adds its defaults before they are read back.
apiVersion: v1
kind: Pod
metadata: {name: web, labels: {app: web}}
spec:
  hostIPC: true
  hostPID: false
  tolerations: [{operator: Exists}]
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {}}]
  volumes:
    - {name: scratch, emptyDir: {}}
    - {name: sized, emptyDir: {sizeLimit: 1.5Gi}}
    - {name: facts, downwardAPI: {items: [{path: cpu, resourceFieldRef: {containerName: web, resource: limits.cpu}}]}}
    - name: claim
      ephemeral:
        volumeClaimTemplate:
          spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  containers:
    - name: web
      image: web
      env: [{name: EMPTY, value: ""}, {name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
      ports: [{containerPort: 80, name: http, hostIP: 127.0.0.1}]
      resources: {limits: {cpu: 1.5, memory: 1e9}}
      livenessProbe: {httpGet: {port: http}}
      readinessProbe: {tcpSocket: {port: 80}}
      startupProbe: {grpc: {port: 81}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {externalIPs: [192.0.2.1], ports: [{name: a, port: 80, targetPort: http}, {name: b, port: 81}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: mixed}
data: {text: "é\n"}
binaryData: {raw: /wAB}
---
apiVersion: v1
kind: Secret
metadata: {name: mixed}
data: {raw: /wAB, empty: ""}
---
apiVersion: v1
kind: Node
metadata: {name: kinds-test}
spec: {podCIDRs: [10.1.0.0/24], providerID: a, taints: [{key: a, effect: NoExecute, timeAdded: "2030-01-01T00:00:00Z"}]}
status:
  capacity: {cpu: "4"}
  conditions: [{type: Ready, status: "True"}]
  images: [{sizeBytes: 1}]
---
apiVersion: v1
kind: Event
metadata: {name: old-style}
involvedObject: {kind: Pod, name: web, namespace: NAMESPACE}
---
apiVersion: events.k8s.io/v1
kind: Event
metadata: {name: new-style}
regarding: {kind: Pod, name: web, namespace: NAMESPACE}
eventTime: "2030-01-01T00:00:00.000000Z"
series: {count: 2, lastObservedTime: "2030-01-01T00:00:00.000120Z"}
reportingController: example.test/a
reportingInstance: a
action: Test
reason: Test
type: Normal
---
apiVersion: v1
kind: LimitRange
metadata: {name: empty}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: quota}
spec: {hard: {example.test/things: 1000m}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: kinds-test}
spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], fc: {targetWWNs: [a], lun: 0}}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: web}
spec: {template: {metadata: {labels: {app: web}}, spec: {containers: [{name: a, image: a}]}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 0
  strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 10%}}
  selector: {matchExpressions: [{key: app, operator: Exists}]}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: a, image: a}]}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: a, image: a}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: a, image: a}]}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: ControllerRevision
metadata: {name: web}
data: {any: [1, null, {thing: []}]}
revision: 0
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: web}
spec:
  schedule: "@daily"
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec: {maxReplicas: 2, targetCPUUtilizationPercentage: 50, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {minAvailable: 50%, selector: {}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec: {podSelector: {}, ingress: [{}, {from: [{ipBlock: {cidr: 10.0.0.0/8, except: [10.1.0.0/16]}}]}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec: {rules: [{http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: empty}
addressType: IPv4
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: empty}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: kinds-test}
handler: a
overhead: {podFixed: {cpu: 250m}}
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: kinds-test}
spec: {}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: kinds-test}
provisioner: example.test/a
allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [a]}]}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: gpu}
spec: {devices: {requests: [{name: a, exactly: {deviceClassName: gpu}}]}}

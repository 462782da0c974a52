apiVersion: batch/v1
kind: Job
metadata:
  name: log-shipper-flush
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    addon.open-cluster-management.io/addon-pre-delete: ""
spec:
  template:
    spec:
      restartPolicy: OnFailure
      containers:
        - name: flush
          image: {{ quote .Values.global.images.shipper }}
          args: [flush]

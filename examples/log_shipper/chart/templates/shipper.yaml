{{- $resources := dict "requests" (dict "memory" "64Mi") }}
{{- range .Values.global.resourceRequirements }}
{{- if regexMatch .containerIDRegex "daemonsets:log-shipper:shipper" }}
{{- $resources = .resources }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: log-shipper
  namespace: {{ .Release.Namespace | quote }}
spec:
  selector:
    matchLabels: {app: log-shipper}
  template:
    metadata:
      labels: {app: log-shipper}
    spec:
      nodeSelector: {{ toJson .Values.global.nodeSelector }}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      containers:
        - name: shipper
          image: {{ quote .Values.global.images.shipper }}
          args:
            - {{ printf "--cluster=%s" .Values.clusterName | quote }}
            - {{ printf "--level=%s" .Values.logLevel | quote }}
          {{- with .Values.global.proxyConfig }}
          env:
            {{- range $name, $value := . }}
            - {name: {{ quote $name }}, value: {{ quote $value }}}
            {{- end }}
          {{- end }}
          resources: {{ toJson $resources }}
          volumeMounts:
            - {name: hub, mountPath: /var/run/hub}
      volumes:
        - name: hub
          secret:
            secretName: {{ quote .Values.hubKubeConfigSecret }}

# An AddOnDeploymentConfig can set this among its customizedVariables.
logLevel: info

tolerations:
  - operator: Exists

global:
  nodeSelector:
    kubernetes.io/os: linux
  proxyConfig: {}
  resourceRequirements: []

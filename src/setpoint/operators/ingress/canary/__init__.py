"""The canary, which proves that a request gets through the default router."""

PORTS = (8443, 8888)
BODY = "Healthcheck requested"
PORT_HEADER = "x-request-port"

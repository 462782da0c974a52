"""A trivial validator and, when this is run as a program, a bare aiohttp handler that allows everything."""

import ssl
import sys

import uvloop
from aiohttp import web

from setpoint import Denied, Operator, Review
from setpoint.kinds.core_v1 import ConfigMap

operator = Operator("admitting")


@operator.validate(ConfigMap, path="/validate")
async def has_data(ctx: Review, new: ConfigMap, old: ConfigMap | None) -> None:
    if not new.data:
        raise Denied("it is empty", field="data")


async def allow(request: web.Request) -> web.Response:
    response = {"uid": (await request.json())["request"]["uid"], "allowed": True}
    return web.json_response(
        {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
    )


if __name__ == "__main__":
    port, folder = sys.argv[1:]
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(f"{folder}/tls.crt", f"{folder}/tls.key")
    application = web.Application()
    application.router.add_post("/validate", allow)
    loop = uvloop.new_event_loop()
    web.run_app(
        application, host="127.0.0.1", port=int(port), ssl_context=tls, access_log=None, print=None, loop=loop
    )

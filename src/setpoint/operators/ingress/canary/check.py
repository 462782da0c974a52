"""One request through the default router, and what a run of them says of it."""

import time
from typing import Literal, NamedTuple

from setpoint import Condition
from setpoint.operators.ingress.canary import BODY, PORT_HEADER
from setpoint.operators.ingress.conditions import CANARY
from setpoint.operators.ingress.facts import fact

INTERVAL_SECONDS = 60
TIMEOUT_SECONDS = 10.0
_TOLERATED_FAILURES = 4
_PASSES_PER_PORT = 5

NO_ROUTE = fact(CANARY, None, "CanaryRouteDoesNotExist", "The canary's Route does not exist")
NOT_ADMITTED = fact(
    CANARY, None, "CanaryRouteNotAdmitted", "The default router has not admitted the canary's Route"
)


class Outcome(NamedTuple):
    error: str | None = None
    cause: Literal["dns", "port", None] = None
    milliseconds: float = 0.0


async def probe(host: str, port: int | str | None, timeout: float = TIMEOUT_SECONDS) -> Outcome:
    """`port` is the one that the Route leads to. Each call makes a new connection, as a new client would."""
    import aiohttp  # slow to import, and most runs have no canary

    started = time.monotonic()
    try:
        async with (
            aiohttp.ClientSession(trust_env=True, timeout=aiohttp.ClientTimeout(total=timeout)) as session,
            # The certificate may be signed by anyone: it is the path that is checked.
            session.get(f"https://{host}", ssl=False, allow_redirects=False) as response,
        ):
            body = b""
            while len(body) < 2**16 and (chunk := await response.content.readany()):
                body += chunk
    except TimeoutError:
        return Outcome(f"no answer from {host} within {timeout:g} s")
    except aiohttp.ClientConnectorDNSError as error:
        return Outcome(f"cannot resolve {error.host}: {error.strerror}", "dns")
    except aiohttp.ClientResponseError as error:  # whose text would show the proxy's password
        return Outcome(f"the request to {host} was refused: {error.status} {error.message[:200]!r}")
    except (aiohttp.ClientError, OSError, ValueError) as error:
        return Outcome(f"the request to {host} failed: {error}")
    if response.status != 200:
        return Outcome(f"{host} answered with the status {response.status}")
    if BODY.encode() not in body:
        return Outcome(f"{host} answered without {BODY!r}")
    reached = response.headers.get(PORT_HEADER)
    if reached is None:
        return Outcome(f"{host} answered without the header {PORT_HEADER}")
    if reached != str(port):
        return Outcome(
            f"the request reached the port {reached[:20]!r}, but the Route leads to {port}", "port"
        )
    return Outcome(milliseconds=(time.monotonic() - started) * 1000)


class Finding(NamedTuple):
    condition: Condition | None  # None while the failures are too few to count
    port_to_leave: int | str | None = None


class Tally:
    """The checks so far. A restart forgets them, and so delays a False by four checks at most."""

    def __init__(self) -> None:
        self._passes = self._failures = 0
        self._errors: list[str] = []

    def add(self, outcome: Outcome, port: int | str | None) -> Finding:
        if outcome.error is None:
            self._passes, self._failures, self._errors = self._passes + 1, 0, []
            passed = fact(CANARY, True, "CanaryChecksSucceeding", "A request gets through the default router")
            return Finding(passed, None if self._passes % _PASSES_PER_PORT else port)
        self._failures += 1
        self._errors = [*(each for each in self._errors if each != outcome.error), outcome.error][-3:]
        if self._failures <= _TOLERATED_FAILURES:
            return Finding(None)
        message = "The canary's checks keep failing. The last errors: " + "; ".join(self._errors)
        return Finding(fact(CANARY, False, "CanaryChecksRepetitiveFailures", message))

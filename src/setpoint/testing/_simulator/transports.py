"""The two ways to the server: an operator's, with delays and faults, and the script's, with none."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, aclosing
from contextvars import ContextVar
from functools import partial
from typing import Self

from setpoint._client.connection import Response
from setpoint._client.errors import Unreachable, error_from
from setpoint._client.transport import Channels, Fence
from setpoint.testing._simulator.chance import Fault
from setpoint.testing._simulator.life import Trip
from setpoint.testing._simulator.network import Network
from setpoint.testing._simulator.server.admission import Admission, Unreviewed
from setpoint.testing._simulator.server.errors import Refusal, Unsupported
from setpoint.testing._simulator.server.routes import NO_SUCH_PATH, Route, route_of, serve
from setpoint.testing._simulator.server.storage import encode
from setpoint.testing._simulator.timeline import Line
from setpoint.testing._simulator.watches import Watch

this_pass: ContextVar[Line | None] = ContextVar("this_pass", default=None)
"""The start of the pass that is making a request. A long timeline shows only the passes that write."""

Answer = Response | Exception
_BUSY = Response(429, encode(Refusal(429, "TooManyRequests", "too many requests (simulated)").status), 1)
_FAILED = Response(500, encode(Refusal(500, "InternalError", "etcd timed out (simulated)").status))


class _Link:
    where = "the simulator"

    def __init__(self, network: Network, who: str) -> None:
        self._network, self._who = network, who
        if network.name:
            self.where = f"https://{network.name}"

    def channels(self, path: str, fence: Fence | None) -> AbstractAsyncContextManager[Channels]:
        self._network.abort(error := Unsupported("commands that run in a Pod"))
        raise error

    def for_metadata(self) -> Self:
        """It sends whole objects all the same, as an aggregated server may."""
        return self

    def drop_idle(self) -> None:
        """There are no connections."""

    def close(self) -> None:
        """There is nothing to give back."""

    def _route(self, path: str) -> Route:
        try:
            return route_of(self._network.server, path)
        except Unsupported as error:
            self._network.abort(error)
            raise

    def _admission(self, route: Route) -> Admission:
        webhooks = () if route.subresource else self._network.webhooks
        return Admission(webhooks, self._who, self._network.wall(), dry_run="dryRun" in route.query)

    def _serve(
        self, method: str, route: Route, body: bytes, content_type: str, admission: Admission
    ) -> Response:
        line = this_pass.get()  # a callback runs in the context of the request that it stems from
        self._network.writer = self._who, line.controller if line else ""
        return serve(self._network.server, method, route, body, content_type, admission)


class ScriptLink(_Link):
    """A request is served at once, but for its webhooks. So what the script has just read is current."""

    def __init__(
        self, network: Network, who: str, wrote: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        super().__init__(network, who)
        self._wrote = wrote

    async def request(
        self, method: str, path: str, body: bytes, content_type: str, timeout: float, fence: Fence | None
    ) -> Response:
        route, response = self._route(path), None
        admission = self._admission(route)
        while response is None:
            try:
                response = self._serve(method, route, body, content_type, admission)
            except Unreviewed as asked:
                await self._network.review(admission, asked)
            except Unsupported as error:
                self._network.abort(error)
                raise
        if method != "GET" and self._wrote is not None:
            await self._wrote()
        return response

    def stream(self, path: str, timeout: float) -> AsyncGenerator[list[bytes], None]:
        return Watch(self._network, self._who, self._route(path), faulty=False).batches()


class OperatorLink(_Link):
    """Of one life of one process."""

    def __init__(self, network: Network, who: str, crash: Callable[[float], None]) -> None:
        super().__init__(network, who)
        self.dead = False
        self.life: OperatorLink = self  # the link whose death is this one's too
        self._crash = crash
        self._answered = False

    async def request(
        self, method: str, path: str, body: bytes, content_type: str, timeout: float, fence: Fence | None
    ) -> Response:
        if fence is not None:
            fence()
        route = self._route(path)
        if method != "GET" and (line := this_pass.get()):
            line.shown = True
        return await self._exchange(method, route, partial(self._serve, method, route, body, content_type))

    async def stream(self, path: str, timeout: float) -> AsyncGenerator[list[bytes], None]:
        route = self._route(path)
        is_served = partial(self._network.server.kinds.is_served, route.kind)
        response = await self._exchange(
            "WATCH", route, lambda _: Response(200, b"") if is_served() else NO_SUCH_PATH
        )
        if response.status != 200:
            raise error_from(response.status, response.body)
        async with aclosing(Watch(self._network, self._who, route, faulty=True).batches()) as batches:
            async for batch in batches:
                yield batch

    async def _exchange(
        self, method: str, route: Route, carry_out: Callable[[Admission], Response]
    ) -> Response:
        if self.life.dead:
            raise asyncio.CancelledError  # from a `finally` block, as the run is wound up
        network, writing = self._network, method not in ("GET", "WATCH")
        is_event = route.kind is network.server.kinds.event
        what = f"{method} {'Event' if is_event else route}{route.subresource and '/'}{route.subresource}"
        what += f" in {network.name}" * bool(network.name)
        site = f"{self._who} {what}"
        if not network.is_reachable:
            await asyncio.sleep(1)
            raise Unreachable(f"cannot reach the simulated cluster {network.name}")
        fault = network.chance.fault(site, "slow", "refuse", *(("lose", "crash") if writing else ()))
        there, back = network.chance.latency(site), network.chance.latency(site)
        if fault and fault.kind == "slow":
            outward = int(fault.size * 1000) % 2
            there, back = (fault.seconds, back) if outward else (there, fault.seconds)
            leg = what if outward else f"the answer to {what}"
            network.timeline.fault(self._who, f"{leg} takes {fault.seconds:.2f} s")
        future: asyncio.Future[Answer] = Trip() if writing else network.loop.create_future()

        def arrive(admission: Admission | None = None) -> None:  # even if the caller has given up by now
            if not self.life.dead:
                admission = admission or self._admission(route)
                try:
                    answer = self._outcome(what, fault, partial(carry_out, admission))
                except Unreviewed as asked:
                    again = partial(network.send, 0, partial(arrive, admission))
                    network.review(admission, asked).add_done_callback(lambda t: t.cancelled() or again())
                    return
                if (
                    writing
                    and not network.is_election(route.kind)
                    and isinstance(answer, Response)
                    and 400 <= answer.status < 429
                ):
                    network.timeline.add(self._who, partial(_refusal_text, what, answer))
                network.send(back, lambda: None if future.done() else future.set_result(answer))

        network.send(there, arrive)
        answer = await future
        if isinstance(answer, Exception):
            raise answer
        self._answered |= method != "WATCH"
        return answer

    def _outcome(self, what: str, fault: Fault | None, carry_out: Callable[[], Response]) -> Answer:
        if fault is None or fault.kind == "slow":
            return carry_out()
        note, variant = partial(self._network.timeline.fault, self._who), int(fault.size * 1000)
        lost = Unreachable("lost the connection to the simulated API server", sent=True)
        if fault.kind == "refuse":
            # A process that has never reached its server gives up, on purpose.
            unsent = Unreachable("cannot reach the simulated API server", sent=not self._answered)
            answers: list[tuple[str, Answer]] = [("a 500", _FAILED), ("a 429", _BUSY), ("no answer", unsent)]
            text, answer = answers[variant % 3]
            note(f"{what} is not carried out, and gets {text}")
            return answer
        if fault.kind == "lose":
            carry_out()
            note(f"{what} was carried out, but " + ("gets a 500" if variant % 2 else "its answer is lost"))
            return _FAILED if variant % 2 else lost
        if variant % 2:
            carry_out()
        note(f"crashes just {'after' if variant % 2 else 'before'} {what}")
        self._crash(fault.seconds)
        return lost


def _refusal_text(what: str, response: Response) -> str:
    return f"{what} is refused: {type(error_from(response.status, response.body)).__name__}"

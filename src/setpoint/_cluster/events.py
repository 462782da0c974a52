"""Events, sent in the background: repeats are counted, floods are dropped, and no pass waits for them."""

import asyncio
from collections import OrderedDict
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from msgspec import Struct

from setpoint._client.api import JSON, MERGE, Api
from setpoint._client.errors import AlreadyExists, ApiError, NotFound, Unreachable
from setpoint._model.printable import logger_named
from setpoint._model.resource import Resource
from setpoint._model.wire import encode

log = logger_named("setpoint")

BURST, REFILL_SECONDS = 25, 300.0  # for each object and type, as in client-go
_REMEMBERED = 4096
_MAX_WAITING = 16_384  # enough for the cold start of some thousand objects
_SENDERS, _TRIES = 4, 3


class _Series(Struct, eq=False):
    about: dict[str, str]
    reason: str
    message: str
    warning: bool
    name: str
    first: float
    last: float = 0.0
    count: int = 0
    stored: bool = False


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class EventRecorder:
    """Turns `ctx.event` into requests. `add` never waits or raises; what cannot be sent is counted."""

    def __init__(self, api: Api, source: str) -> None:
        self.dropped = 0
        self.idle = asyncio.Event()
        self.idle.set()
        self._api, self._source = api, source
        self._series: OrderedDict[object, _Series] = OrderedDict()
        self._allowances: OrderedDict[object, tuple[float, float]] = OrderedDict()
        self._unsent: OrderedDict[_Series, None] = OrderedDict()
        self._sending: set[_Series] = set()
        self._work = asyncio.Event()
        self._complained: set[int] = set()

    def add(self, on: Resource, reason: str, message: str, warning: bool) -> None:
        meta, environment = on.metadata, self._api.environment
        subject, now = (on.kind, meta.namespace, meta.name, meta.uid), environment.wall()
        message = str(message).encode(errors="replace")[:1024].decode(errors="ignore")
        series = self._series.pop((subject, reason, message, warning), None)
        if series is None:
            about = {"apiVersion": on.api_version, "kind": on.kind, "name": meta.name}
            about.update({k: v for k, v in (("namespace", meta.namespace), ("uid", meta.uid)) if v})
            name = f"{meta.name[:230].rstrip('.-')}.{environment.random.getrandbits(64):016x}"
            series = _Series(about, str(reason)[:128], message, warning, name, now)
        self._series[subject, reason, message, warning] = series
        series.count, series.last = series.count + 1, now
        if series not in self._unsent:
            if len(self._unsent) < _MAX_WAITING and self._is_allowed((subject, warning)):
                self._unsent[series] = None
                self.idle.clear()
                self._work.set()
            else:
                self.dropped += 1
        for remembered in (self._series, self._allowances):
            if len(remembered) > _REMEMBERED:
                remembered.popitem(last=False)

    def _is_allowed(self, subject: object) -> bool:
        now = self._api.environment.monotonic()
        left, then = self._allowances.pop(subject, (BURST, now))
        left = min(BURST, left + (now - then) / REFILL_SECONDS)
        self._allowances[subject] = (left - 1 if left >= 1 else left, now)
        return left >= 1

    async def run(self) -> None:
        async with asyncio.TaskGroup() as senders:
            for _ in range(_SENDERS):
                senders.create_task(self._keep_sending())

    async def _keep_sending(self) -> None:
        while True:
            await self._work.wait()
            # One series has one sender at a time, or an older count could land last.
            while series := next((each for each in self._unsent if each not in self._sending), None):
                del self._unsent[series]
                self._sending.add(series)
                await self._deliver(series)
                self._sending.remove(series)
            self._work.clear()
            if not self._sending:
                self.idle.set()

    async def _deliver(self, series: _Series) -> None:
        for attempt in range(_TRIES):
            try:
                await self._send(series)
                return
            except (AlreadyExists, NotFound) as error:  # an answer was lost, or the Event has expired
                series.stored = isinstance(error, AlreadyExists)
            except Exception as error:
                code = error.code if isinstance(error, ApiError) else 0
                if isinstance(error, Unreachable) or code == 429 or code >= 500:
                    await asyncio.sleep(2**attempt)
                    continue
                if code not in self._complained:
                    self._complained.add(code)
                    log.warning("cannot record Events: %s", error)
                break
        self.dropped += 1

    async def _send(self, series: _Series) -> None:
        path = f"/api/v1/namespaces/{series.about.get('namespace', 'default')}/events"
        body: dict[str, Any] = {"count": series.count, "lastTimestamp": _timestamp(series.last)}
        if series.stored:
            await self._api.send("PATCH", f"{path}/{quote(series.name)}", encode(body), MERGE)
            return
        body.update(
            apiVersion="v1",
            kind="Event",
            metadata={"name": series.name},
            involvedObject=series.about,
            reason=series.reason,
            message=series.message,
            type="Warning" if series.warning else "Normal",
            source={"component": self._source},
            reportingComponent=self._source,
            firstTimestamp=_timestamp(series.first),
        )
        await self._api.send("POST", path, encode(body), JSON)
        series.stored = True

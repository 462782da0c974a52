"""Review: what a validator or mutator is given. It reads as a source does, but watches nothing."""

import asyncio
from typing import ClassVar, Self, cast

from setpoint._cache.causes import Cause
from setpoint._client.api import Api
from setpoint._client.client import Client
from setpoint._cluster.access import Access
from setpoint._model.errors import UsageError
from setpoint._reconcile.logs import Adapter
from setpoint._reconcile.read_context import ReadContext
from setpoint._reconcile.readers import Reader, Services
from setpoint._spec.webhook import Operation, UserInfo
from setpoint._webhooks.messages import AdmissionRequest


class _Wakes(asyncio.Event):
    def wake(self, cause: Cause) -> None:
        self.set()


class ReviewReader(Reader, kw_only=True):
    """Holds its topics only until `close`. They keep a source's value, or an unlisted kind, readable."""

    may_be_sliced: ClassVar[bool] = False  # someone is waiting for the answer

    woken: asyncio.Event
    logger: Adapter
    warnings: list[str] = []

    @classmethod
    def new(cls, services: Services, log: Adapter) -> Self:
        return cls(wakes := _Wakes(), services, woken=wakes, logger=log)

    @property
    def log(self) -> Adapter:
        return self.logger

    def check_open(self) -> None:
        if self.ended:
            raise UsageError(
                "this Review has been answered; await all that a webhook starts before it returns"
            )

    async def changed(self) -> None:
        """Waits until something that it has read changes."""
        await self.woken.wait()
        self.woken.clear()

    def close(self) -> None:
        self.ended = True
        for topic in self.topics:
            topic.remove(self.subscriber)


class Review(ReadContext):
    """One request to admit a write. It is no promise of that write, and one write may be reviewed twice."""

    __slots__ = ("_api", "_request", "_warnings")

    def __init__(self, reader: ReviewReader, access: Access, api: Api, request: AdmissionRequest) -> None:
        super().__init__(reader, access)
        self._api, self._request, self._warnings = api, request, reader.warnings

    @property
    def operation(self) -> Operation:
        """CREATE, UPDATE or DELETE. A patch is an UPDATE, and so is an apply unless it creates."""
        return cast(Operation, self._request.operation)

    @property
    def user(self) -> UserInfo:
        """Who is writing."""
        return self._request.user_info

    @property
    def dry_run(self) -> bool:
        """Whether the write is a dry run, and so will not be stored."""
        return bool(self._request.dry_run)

    @property
    def client(self) -> Client:
        """For reads that must not be behind the server. It never queues behind the writes of passes."""
        return Client._over(self._api, self._access.permit)

    def warn(self, text: str) -> None:
        """Has kubectl, or any other client, show a warning. The write may still be allowed or denied."""
        self._reader.check_open()
        self._warnings.append(str(text))

"""What a story is given: a cluster, a voice, and a way to check what it claims."""

from collections.abc import Awaitable, Callable
from typing import Any

from setpoint._client.client import Client
from setpoint._model.errors import SetpointError
from setpoint.testing import eventually
from setpoint.testing._tidy import tidying


class WrongOutcome(SetpointError):
    """A story's claim did not come true."""


class Stage:
    """Each story is a module with `async def play(stage: Stage) -> None`, whose docstring is its title."""

    def __init__(self, client: Client) -> None:
        self.client = client

    async def perform(self, play: Callable[["Stage"], Awaitable[None]]) -> None:
        """Plays a story, and clears its objects away for the next."""
        async with tidying(self.client):
            try:
                await play(self)
            except AssertionError as error:
                raise WrongOutcome(f"the demo went wrong: {error}") from None

    def say(self, text: str) -> None:
        """Narrates a step."""
        print("  " + text.replace("\n", "\n  "), flush=True)

    async def check(self, claim: str, is_true: Callable[[], Any], *, timeout: float = 30.0) -> None:
        """Waits for a claim to hold, as `eventually` does, and only then prints it."""
        try:
            await eventually(is_true, timeout=timeout)
        except AssertionError as error:
            raise AssertionError(f"it is not so that {claim}\n  {error}") from None
        print(f"    ok: {claim}", flush=True)

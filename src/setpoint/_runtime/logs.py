"""A logger that knows the key."""

import logging
from collections.abc import MutableMapping
from typing import TYPE_CHECKING, Any

from setpoint._runtime.keys import KeyState

if TYPE_CHECKING:
    Adapter = logging.LoggerAdapter[logging.Logger]
else:
    Adapter = logging.LoggerAdapter


class KeyLogger(Adapter):
    """Puts the key in front of each message, so that it shows under any handler, and in `record.setpoint`."""

    def __init__(self, state: KeyState) -> None:
        super().__init__(state.controller.logger)
        self._state = state

    def process(self, msg: Any, kwargs: MutableMapping[str, Any]) -> tuple[Any, MutableMapping[str, Any]]:
        state, store = self._state, self._state.controller.store
        about = {"controller": state.controller.name}
        if store is not None:
            about.update(kind=store.kind.kind, namespace=state.key[0], name=state.key[1])
        kwargs["extra"] = {**(kwargs.get("extra") or {}), "setpoint": about}
        return f"[{state}] {msg}", kwargs

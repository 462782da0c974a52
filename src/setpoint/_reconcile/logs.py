"""A logger that knows the key."""

import logging
from collections.abc import MutableMapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    Adapter = logging.LoggerAdapter[logging.Logger]
else:
    Adapter = logging.LoggerAdapter


class KeyLogger(Adapter):
    """Puts the key in front of each message, so that it shows under any handler, and in `record.setpoint`."""

    def __init__(self, logger: logging.Logger, title: str, about: dict[str, str]) -> None:
        super().__init__(logger)
        self._title, self._about = title, about

    def process(self, msg: Any, kwargs: MutableMapping[str, Any]) -> tuple[Any, MutableMapping[str, Any]]:
        kwargs["extra"] = {**(kwargs.get("extra") or {}), "setpoint": self._about}
        return f"[{self._title}] {msg}", kwargs

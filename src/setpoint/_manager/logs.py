"""Log lines for a terminal, or as JSON for a collector."""

import json
import logging
import os
import sys
from datetime import UTC, datetime
from typing import Any

from setpoint._model.printable import indented, printable

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "setpoint", "_unescaped"}
_COLOURS = {"DEBUG": "2", "WARNING": "33", "ERROR": "31", "CRITICAL": "31"}


class _Text(logging.Formatter):
    default_msec_format = "%s.%03d"

    def __init__(self) -> None:
        super().__init__()
        self._coloured = sys.stderr.isatty() and not os.environ.get("NO_COLOR")

    def formatMessage(self, record: logging.LogRecord) -> str:
        return f"{self.formatTime(record)} {record.levelname:<7} {printable(record.message)}"

    def format(self, record: logging.LogRecord) -> str:
        """A traceback's lines are indented, since an exception's text can be anyone's."""
        text, level = indented(super().format(record)), record.levelname
        if self._coloured and level in _COLOURS:  # last, or the colour would be escaped too
            return text.replace(level, f"\x1b[{_COLOURS[level]}m{level}\x1b[0m", 1)
        return text


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        about, message = (
            getattr(record, "setpoint", {}),
            getattr(record, "_unescaped", None) or record.getMessage(),
        )
        if about and message.startswith(f"[{about.get('controller')}"):
            message = message.partition("] ")[2]  # the key has fields of its own here
        line: dict[str, Any] = {
            "ts": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")[:-6] + "Z",
            "level": record.levelname.lower(),
            "logger": record.name,
            "msg": message,
            **{name: value for name, value in about.items() if value},
        }
        if record.exc_info:
            line["stacktrace"] = self.formatException(record.exc_info)
        extra = {
            name: value for name, value in vars(record).items() if name not in _STANDARD and name not in line
        }
        try:
            return json.dumps({**line, **extra}, default=str, allow_nan=False)
        except (TypeError, ValueError):
            return json.dumps({**line, **{name: str(value) for name, value in extra.items()}})


def configure_logging(log_format: str | None, verbose: bool) -> None:
    """Unless a format is asked for, handlers that the operator's own module has set up are left alone."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if log_format == "json" else _Text())
    logging.basicConfig(handlers=[handler], level=logging.INFO, force=log_format is not None)
    logging.captureWarnings(True)
    logging.getLogger("setpoint").setLevel(logging.DEBUG if verbose else logging.INFO)

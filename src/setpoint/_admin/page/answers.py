"""What each path under /ui gives."""

import asyncio
import json
from collections.abc import Callable, Mapping
from importlib import resources
from typing import Any

from setpoint._admin.page import dependents, key, keys, overview
from setpoint._admin.view import OperatorView
from setpoint._admin.watchdog import Watchdog
from setpoint._model.errors import UsageError

# Only the page's own files may load or run, and no string can become markup.
HEADERS = (
    (
        "Content-Security-Policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("X-Content-Type-Options", "nosniff"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("Referrer-Policy", "no-referrer"),
    ("Cache-Control", "no-store"),
)
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def answer(
    operator: OperatorView,
    watchdog: Watchdog,
    loop: asyncio.AbstractEventLoop,
    path: str,
    query: Mapping[str, str],
) -> tuple[int, bytes, str]:
    """The status, body and content type."""
    name = path.removeprefix("/ui").removeprefix("/") or "index.html"
    questions: dict[str, Callable[[], dict[str, Any]]] = {
        "api/overview": lambda: overview.overview(operator, watchdog),
        "api/keys": lambda: keys.search(operator, query),
        "api/key": lambda: key.details(operator, loop, query),
        "api/objects": lambda: dependents.search(operator, query),
        "api/object": lambda: dependents.of_object(operator, query),
        "api/readers": lambda: dependents.of_topic(operator, query),
    }
    if name in questions:
        try:
            status, found = 200, questions[name]()
        except UsageError as error:
            status, found = 404, {"error": str(error)}
        return status, json.dumps({"operator": operator.name, **found}).encode(), "application/json"
    for file in (resources.files(__package__) / "static").iterdir():
        if file.name == name:
            return 200, file.read_bytes(), f"{_TYPES[name.rpartition('.')[2]]}; charset=utf-8"
    return 404, b"the page is at /ui\n", "text/plain; charset=utf-8"

"""Takes a Secret's values out of what the server says about a request, before it becomes an error.

A refusal may quote what was sent, and for a patch the whole stored object.
"""

import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from setpoint._client.connection import Response
from setpoint._model.errors import DecodeError
from setpoint._model.wire import encode, parse

HIDDEN = "<hidden>"

is_about_secrets = re.compile(r"/api/v1/(namespaces/[^/?]+/)?secrets([/?]|$)").match
# An object or a list as JSON or Go prints it, to its end or to where the text was cut.
_QUOTED_OBJECT = r"(?s)(\{|map\[|\[\]byte|\[[0-9]+ )(.*[\]}][^\s:]*|.*)"


class Scrubber:
    def __init__(self, request: bytes) -> None:
        values: set[str] = set()
        with suppress(DecodeError):
            for value in filter(None, _values_in(parse(request), False)):
                values.add(value)
                with suppress(ValueError):
                    values.add(b64decode(value, validate=True).decode())
        values |= {form for each in values for form in (each.strip(), encode(each).decode()[1:-1])}
        # A short value is hidden only as a whole word, or "a" would leave nothing of the message.
        patterns = [
            re.escape(each) if len(each) >= 6 else rf"(?<!\w){re.escape(each)}(?!\w)"
            for each in sorted(filter(None, values), key=len, reverse=True)
            if len(each) < 1000
        ]
        self._long = [each for each in values if len(each) >= 1000]
        self._short = re.compile("|".join(patterns)) if patterns else None

    def scrub(self, response: Response) -> None:
        response.warnings = tuple(map(self.text, response.warnings))
        if response.status >= 300:
            response.body = self._refusal(response.body)

    def text(self, text: str) -> str:
        for each in self._long:
            text = text.replace(each, HIDDEN)
        text = re.sub(_QUOTED_OBJECT, HIDDEN, text)
        return self._short.sub(HIDDEN, text) if self._short else text

    def _refusal(self, body: bytes) -> bytes:
        """A Status with its messages scrubbed. A proxy's page may echo the request anywhere, so it goes."""
        with suppress(DecodeError):
            if isinstance(status := parse(body), dict) and status.get("kind") == "Status":
                return encode(self._messages(status))
        return HIDDEN.encode() if body else body

    def _messages(self, data: Any, name: str = "") -> Any:
        if isinstance(data, dict):
            return {key: self._messages(value, key) for key, value in data.items()}
        if isinstance(data, list):
            return [self._messages(each) for each in data]
        return self.text(data) if name == "message" and isinstance(data, str) else data


def _values_in(data: Any, secret: bool) -> Iterator[str]:
    """In an object, a merge patch or a JSON patch. Annotations count: kubectl copies the data into one."""
    if isinstance(data, dict):
        path = data.get("path")
        secret |= isinstance(path, str) and path.startswith(("/data", "/stringData"))
        for key, value in data.items():
            if path is None or key not in ("op", "path") or "op" not in data:
                yield from _values_in(value, secret or key in ("data", "stringData", "annotations"))
    elif isinstance(data, list):
        for each in data:
            yield from _values_in(each, secret)
    elif secret and data is not None:
        yield str(data)

"""JSON Patch, as far as the client and the mutators send it: add, replace and remove."""

from typing import Any

from setpoint._model.wire import encode, parse
from setpoint.testing._simulator.server.errors import Unsupported, invalid


def json_patched(stored: Any, steps: list[dict[str, Any]]) -> Any:
    data = parse(encode(stored))
    for step in steps:
        *above, last = (part.replace("~1", "/").replace("~0", "~") for part in step["path"].split("/")[1:])
        node = data
        for part in above:
            node = node[int(part)] if isinstance(node, list) else node.get(part) if node else None
        if step["op"] == "add" and isinstance(node, list) and last == "-":
            node.append(step["value"])
        elif step["op"] == "replace" and isinstance(node, list):
            node[int(last)] = step["value"]
        elif step["op"] not in ("add", "replace", "remove") or isinstance(node, list):
            raise Unsupported(f"the JSON patch step {step['op']} {step['path']}")
        elif not isinstance(node, dict) or (step["op"] == "remove" and last not in node):
            raise invalid(stored["kind"], stored["metadata"]["name"], f"there is nothing at {step['path']}")
        elif step["op"] == "remove":
            del node[last]
        elif step["path"] == "/metadata":  # which comes back as it was read
            node[last] = {key: value for key, value in step["value"].items() if key != "managedFields"}
        else:
            node[last] = step["value"]
    return data

"""Makes the simulator's table of built-in kinds from a real API server.

python -m tests.testing.simulator.builtin_table
"""

import asyncio
import json
import re
from pathlib import Path

from setpoint import Client
from setpoint._codegen.server import stable_groups
from setpoint.testing import LocalCluster, _simulator

TABLE = Path(_simulator.__file__).with_name("server") / "builtin.json"
_PREFIX = re.compile(r".*\.(?=\w+\.\w+\.\w+$)")


async def table_from(client: Client) -> dict:
    kinds, types = {}, {}
    for version, schemas, resources in await stable_groups(client):
        served = {each["name"]: each for each in resources}
        for plural, each in served.items():
            if "/" in plural or "watch" not in each["verbs"]:
                continue
            group, _, short = version.rpartition("/")
            identity = {"group": group, "version": short, "kind": each["kind"]}
            name = next(
                n for n, s in schemas.items() if identity in s.get("x-kubernetes-group-version-kind", ())
            )
            shape = _shape({"$ref": name}, schemas, types)
            kinds[f"{version} {each['kind']}"] = [
                plural,
                each["namespaced"],
                f"{plural}/status" in served,
                shape,
            ]
    return {"kinds": kinds, "types": types}


def _shape(schema, schemas, types):
    """In the notation of `shapes.py`. None for a scalar or an atomic list, which need no entry."""
    if "atomic" in (schema.get("x-kubernetes-map-type"), schema.get("x-kubernetes-list-type")):
        if "x-kubernetes-list-type" in schema:
            return None
        return "atomic map" if "additionalProperties" in schema else "atomic"
    if name := _reference(schema):
        if "properties" not in schemas[name] or schemas[name].get("x-kubernetes-map-type") == "atomic":
            return _shape(schemas[name], schemas, types)
        short = _PREFIX.sub("", name)
        if short not in types:
            types[short] = {}
            for field, inner in schemas[name]["properties"].items():
                if shape := _shape(inner, schemas, types):
                    types[short][field] = shape
        return short
    if schema.get("type") == "array":
        keys = schema.get("x-kubernetes-list-map-keys") or [schema.get("x-kubernetes-patch-merge-key")]
        if schema.get("x-kubernetes-list-type") == "set":
            return "set"
        if keys == [None]:
            return "set" if "merge" in schema.get("x-kubernetes-patch-strategy", "") else None
        fields = schemas[_reference(schema["items"])]["properties"]
        return [{key: fields[key].get("default") for key in keys}, _shape(schema["items"], schemas, types)]
    return "map" if schema.get("type") == "object" else None


def _reference(schema):
    return schema.get("allOf", [schema])[0].get("$ref", "").rpartition("/")[2]


def text_of(table: dict) -> str:
    def section(rows):
        return ",\n".join(
            f"{json.dumps(k)}: {json.dumps(v, sort_keys=True)}" for k, v in sorted(rows.items())
        )

    return f'{{"kinds": {{\n{section(table["kinds"])}\n}},\n"types": {{\n{section(table["types"])}\n}}}}\n'


if __name__ == "__main__":
    with LocalCluster() as cluster:
        TABLE.write_text(text_of(asyncio.run(table_from(cluster.client()))))

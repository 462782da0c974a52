"""Objects that fill a schema."""

_STRINGS = {"date-time": "2030-01-02T03:04:05Z", "byte": "/wAB"}
_LIMITS = ("pattern", "enum", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems")
_RULES = ("x-kubernetes-validations", "oneOf", "allOf", "not", "minProperties", "maxProperties")


def sample(schema, random, share=1.0):
    """A value with each required field, and `share` of the others."""
    if schema.get("x-kubernetes-int-or-string"):
        return random.choice([80, "500m"])
    if schema.get("x-kubernetes-embedded-resource"):
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"a": "b"}}
    match schema.get("type"):
        case "object" if "properties" in schema:
            return {
                name: sample(each, random, share)
                for name, each in schema["properties"].items()
                if name in schema.get("required", ()) or random.random() < share
            }
        case "object" if isinstance(schema.get("additionalProperties"), dict):
            return {"key": sample(schema["additionalProperties"], random, share)}
        case "object" if not schema.get("x-kubernetes-preserve-unknown-fields"):
            return {}
        case "array":
            return [sample(schema["items"], random, share)]
        case "string":
            return _STRINGS.get(schema.get("format"), random.choice(["", "text", "no"]))
        case "integer" | "number":
            return random.choice([0, 7])
        case "boolean":
            return random.random() < 0.5
    return {"free": [1, None, {"form": []}]}


def loosened(schema):
    """The schema with its structure and defaults, but none of the rules that a sample would break."""
    kept = {key: value for key, value in schema.items() if key not in (*_LIMITS, *_RULES)}
    if not kept.get("x-kubernetes-int-or-string"):
        kept.pop("anyOf", None)
    if kept.get("format") not in _STRINGS:
        kept.pop("format", None)
    if "properties" in kept:
        kept["properties"] = {name: loosened(each) for name, each in kept["properties"].items()}
    for key in ("items", "additionalProperties"):
        if isinstance(kept.get(key), dict):
            kept[key] = loosened(kept[key])
    return kept

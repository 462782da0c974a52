"""The two writes that each Widget needs, for the contenders that make them by hand."""

import json
from typing import Any

WIDGETS = "/apis/bench.example.test/v1/namespaces/default/widgets"


def writes_for(widget: Any) -> list[tuple[str, bytes, str]]:
    """Path, body and content type of each PATCH."""
    meta, spec = widget["metadata"], widget["spec"]
    owner = {key: widget[key] for key in ("apiVersion", "kind")} | {key: meta[key] for key in ("name", "uid")}
    owner |= {"controller": True, "blockOwnerDeletion": True}
    child = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": meta["name"], "labels": spec["labels"], "ownerReferences": [owner]},
        "data": {"message": spec["message"], "ports": ",".join(str(each["port"]) for each in spec["ports"])},
    }
    status = {"status": {"observedGeneration": meta["generation"]}}
    child_path = f"/api/v1/namespaces/default/configmaps/{meta['name']}?fieldManager=widgets&force=true"
    return [
        (child_path, json.dumps(child).encode(), "application/apply-patch+yaml"),
        (f"{WIDGETS}/{meta['name']}/status", json.dumps(status).encode(), "application/merge-patch+json"),
    ]

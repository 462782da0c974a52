"""Renders an add-on's Helm chart for one cluster, with the `helm` program."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from setpoint import Json, to_dict, yaml_documents
from setpoint.operators.ocm.addon._strict import strict_copy
from setpoint.operators.ocm.api import Workload
from setpoint.operators.ocm.common import Malformed

TIMEOUT = 30

# helm reads the values as YAML, which takes these for line breaks or refuses them.
_NOT_FOR_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_SCHEMAS = ("items", "additionalProperties", "additionalItems", "not", "allOf", "anyOf", "oneOf")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "definitions")


class Chart:
    """A Helm chart, as a folder or a `.tgz`, to give to `addon_operator` in place of a function.

    With `strict`, a template that reads a missing value fails. `trim_crds` drops the descriptions from the
    schemas of CRDs, to save space. `helm` is the program, by default the one on PATH.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        strict: bool = False,
        trim_crds: bool = False,
        helm: str | os.PathLike[str] = "helm",
    ) -> None:
        self._path, self._strict, self._trim_crds, self._helm = Path(path).absolute(), strict, trim_crds, helm
        if not (
            (self._path / "Chart.yaml").is_file() or (self._path.is_file() and self._path.suffix == ".tgz")
        ):
            raise ValueError(f"{path} is not a chart; name a folder that holds a Chart.yaml, or a .tgz")


class Release(NamedTuple):
    """All that a rendering depends on, besides the chart."""

    name: str
    namespace: str
    kubernetes: str
    values: str

    @classmethod
    def of(cls, name: str, namespace: str, kubernetes: str, values: Mapping[str, Json]) -> "Release":
        """Charts print the namespace and the version unquoted, so these may hold nothing else."""
        if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", namespace):
            raise Malformed(f"the install namespace {namespace!r} is not the name of a namespace")
        if not re.fullmatch(r"[-+.0-9A-Za-z]*", kubernetes):
            raise Malformed(f"the cluster's status.version.kubernetes is {kubernetes!r}, which is no version")
        (plain,) = to_dict(Workload(manifests=(dict(values),)))["manifests"]  # a source may give models
        text = json.dumps(plain, ensure_ascii=False, sort_keys=True)
        return cls(name, namespace, kubernetes, _NOT_FOR_YAML.sub(lambda c: f"\\u{ord(c[0]):04x}", text))


def render_chart(chart: Chart, release: Release) -> tuple[Json, ...]:
    """Blocks until helm is done. Raises `Malformed` if the chart fails with these inputs."""
    title = f"the chart {chart._path.name}"
    program = shutil.which(chart._helm)
    if program is None:
        raise RuntimeError(f"{title} needs the program {chart._helm}; install Helm 3, and put it on PATH")
    with TemporaryDirectory(prefix="setpoint-helm-") as home:
        path = strict_copy(chart._path, Path(home) / "chart") if chart._strict else chart._path
        options = ["--include-crds", "--values=-", f"--namespace={release.namespace}"]
        if release.kubernetes:
            options.append(f"--kube-version={release.kubernetes}")
        done = subprocess.run(
            [program, "template", *options, "--", release.name, path],
            input=release.values,
            # With nothing of this process's environment, helm has no plugins and no cluster to ask.
            env={"HOME": home},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=TIMEOUT,
        )
    if done.returncode < 0:
        raise RuntimeError(f"helm was ended by signal {-done.returncode} while it rendered {title}")
    if done.returncode:
        why = done.stderr.partition("Use --debug flag")[0].split("Error: ", 1)[-1]
        raise Malformed(f"{title} cannot be rendered: {' '.join(why.split())}")
    if skipped := re.search(r"skipping unknown hook: (.*)", done.stderr):
        raise Malformed(
            f"helm leaves out what {title} marks as the hook {skipped[1]}; remove that annotation"
        )
    try:
        documents = yaml_documents(done.stdout, name=f"what {title} gave")
    except ValueError as error:
        raise Malformed(str(error)) from None
    manifests = [each for each in documents if isinstance(each, dict) and each.get("kind")]
    if chart._trim_crds:
        for crd in (each for each in manifests if each["kind"] == "CustomResourceDefinition"):
            spec = crd.get("spec") or {}
            for holder in (
                spec.get("validation"),
                *(each.get("schema") for each in spec.get("versions") or ()),
            ):
                _drop_descriptions((holder or {}).get("openAPIV3Schema"))
    return Workload(manifests=tuple(manifests)).manifests


def _drop_descriptions(schema: Json) -> None:
    """A property or a default that happens to be called `description` stays."""
    if isinstance(schema, list):
        for each in schema:
            _drop_descriptions(each)
    elif isinstance(schema, dict):
        schema.pop("description", None)
        _drop_descriptions([schema.get(key) for key in _SCHEMAS])
        _drop_descriptions([list((schema.get(key) or {}).values()) for key in _SCHEMAS_BY_NAME])

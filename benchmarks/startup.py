"""How long the quick commands take, against an empty Python: `python -m benchmarks.startup`."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

ROUNDS = 21
CLUSTER = {
    "apiVersion": "cluster.karmada.io/v1alpha1",
    "kind": "Cluster",
    "metadata": {"name": "one"},
    "status": {"apiEnablements": [{"groupVersion": "apps/v1", "resources": [{"kind": "Deployment"}]}]},
}
BINDING = {
    "apiVersion": "work.karmada.io/v1alpha2",
    "kind": "ResourceBinding",
    "metadata": {"name": "web", "namespace": "default"},
    "spec": {
        "resource": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "replicas": 3,
        "placement": {},
    },
}


def seconds(command: list[str]) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def main() -> None:
    setpoint = str(Path(sys.executable).with_name("setpoint"))
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        file.write(f"---\n{json.dumps(CLUSTER)}\n---\n{json.dumps(BINDING)}\n")
        file.flush()
        commands = {
            "python -c pass": [sys.executable, "-c", "pass"],
            "setpoint --help": [setpoint, "--help"],
            "setpoint karmada schedule": [setpoint, "karmada", "schedule", file.name],
        }
        rounds = [[seconds(command) for command in commands.values()] for _ in range(ROUNDS)]
    medians = [median(column) for column in zip(*rounds, strict=True)]
    for name, taken in zip(commands, medians, strict=True):
        print(f"{name}: {taken * 1000:.0f} ms, {taken / medians[0]:.1f} times")


if __name__ == "__main__":
    main()

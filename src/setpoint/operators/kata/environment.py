"""What the operator learns from its process: upstream's environment variables, and whether FIPS is on."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from setpoint.operators.kata.api import NAMESPACE

MONITOR_IMAGE = "RELATED_IMAGE_KATA_MONITOR"
ADAPTOR_IMAGE = "RELATED_IMAGE_CAA"
WEBHOOK_IMAGE = "RELATED_IMAGE_PEERPODS_WEBHOOK"
BUILDER_IMAGE = "RELATED_IMAGE_PODVM_BUILDER"
PAYLOAD_IMAGE = "RELATED_IMAGE_PODVM_PAYLOAD"
IMAGES = (MONITOR_IMAGE, ADAPTOR_IMAGE, WEBHOOK_IMAGE, BUILDER_IMAGE, PAYLOAD_IMAGE)
VARIABLES = (*IMAGES, "PEERPODS_NAMESPACE", "SANDBOXED_CONTAINERS_EXTENSION", "PROVIDER_OVERRIDE")
FIPS_SWITCH = Path("/proc/sys/crypto/fips_enabled")


@dataclass(frozen=True)
class Environment:
    variables: Mapping[str, str]  # those of VARIABLES that are not empty
    fips: bool = False

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", self.peer_pods_namespace):
            raise ValueError(f"PEERPODS_NAMESPACE is {self.peer_pods_namespace!r}; give a namespace's name")

    @classmethod
    def of_process(cls) -> "Environment":
        variables = {name: value for name in VARIABLES if (value := os.environ.get(name))}
        return cls(variables, fips=FIPS_SWITCH.exists() and FIPS_SWITCH.read_text().strip() == "1")

    @property
    def extension(self) -> str:
        return self.variables.get("SANDBOXED_CONTAINERS_EXTENSION", "kata-containers")

    @property
    def peer_pods_namespace(self) -> str:
        return self.variables.get("PEERPODS_NAMESPACE", NAMESPACE)

    @property
    def provider_override(self) -> str | None:
        return self.variables.get("PROVIDER_OVERRIDE")

    def image(self, variable: str) -> str:
        """Empty if it is unset: there are no built-in images."""
        return self.variables.get(variable, "")

    def unset(self, *variables: str) -> list[str]:
        return [each for each in variables if each not in self.variables]

"""A deployment config's resource requirements, and which of them a container takes."""

from collections.abc import Iterable, Mapping

from setpoint import Json
from setpoint.operators.ocm.api import DeploymentConfigSpec, ResourceRequirement
from setpoint.operators.ocm.common import Malformed, needs_extra


def requirements_of(config: DeploymentConfigSpec) -> list[Json]:
    """In order, and in the form in which they are offered as a value."""
    return [_offered(each) for each in config.resource_requirements]


def resources_for(requirements: Iterable[Json], container_id: str) -> Json:
    """The `resources` of the last requirement that matches, or None."""
    for each in reversed(list(requirements)):
        if _matches(each["containerIDRegex"], container_id):
            return {**(each.get("resourcesRaw") or {}), **(each.get("resources") or {})}
    return None


def _offered(requirement: ResourceRequirement) -> Json:
    parts = requirement.container_id.split(":")
    if len(parts) != 3:
        raise Malformed(
            f"the containerID {requirement.container_id!r} of the AddOnDeploymentConfig has {len(parts)} "
            "parts; write three, as in deployments:agent:main"
        )
    amounts: Mapping[str, Json] = requirement.resources
    return {
        "containerIDRegex": "^" + ":".join(".+" if part == "*" else part for part in parts) + "$",
        "resources": {
            key: {name: str(amount) for name, amount in amounts[key].items()}
            for key in ("requests", "limits")
            if amounts.get(key)
        },
        "resourcesRaw": amounts,
    }


def _matches(pattern: str, text: str) -> bool:
    # RE2 has Go's syntax, and takes linear time, so that no config can stall the process.
    with needs_extra("matching resourceRequirements"):
        import re2
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.search(pattern, text, options) is not None
    except re2.error:
        return False

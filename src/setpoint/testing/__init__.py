"""Testing operators, on a real API server or in a simulation."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "LocalCluster",
    "Running",
    "SimulationFailure",
    "World",
    "eventually",
    "install_crds",
    "outside",
    "running",
    "simulate",
]

if TYPE_CHECKING:
    from setpoint.testing._cluster import LocalCluster
    from setpoint.testing._crds import install_crds
    from setpoint.testing._eventually import eventually
    from setpoint.testing._outside import outside
    from setpoint.testing._running import Running, running
    from setpoint.testing._simulator.simulate import SimulationFailure, simulate
    from setpoint.testing._simulator.world import World
else:
    # Loaded on first use: pytest imports this package, for its plugin, in every project that has setpoint.
    _HOMES = {
        "LocalCluster": "_cluster",
        "Running": "_running",
        "SimulationFailure": "_simulator.simulate",
        "World": "_simulator.world",
        "eventually": "_eventually",
        "install_crds": "_crds",
        "outside": "_outside",
        "running": "_running",
        "simulate": "_simulator.simulate",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'setpoint.testing' has no attribute {name!r}")
        return getattr(import_module(f"setpoint.testing.{_HOMES[name]}"), name)

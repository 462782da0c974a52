"""Lets the simulator's faults reach the fakes of services outside Kubernetes."""

from setpoint.testing._simulator.life import this_life


async def outside(label: str) -> None:
    """For a fake of an outside service to await, before it acts and again after.

    In a simulation the seed may delay the call, or crash the calling operator there; `label` names the place
    in the timeline. Anywhere else, and in a script, it does nothing.
    """
    if (life := this_life.get()) is not None:
        await life.call_outside(label)

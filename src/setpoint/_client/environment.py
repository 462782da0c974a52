"""The one way in for time and chance, so that the simulator can supply both."""

import time
from collections.abc import Callable
from random import Random

from msgspec import Struct, field


class Environment(Struct, frozen=True):
    wall: Callable[[], float] = time.time
    # Not the loop's own clock: uvloop reads that once a turn, so it stands still while the loop is blocked.
    monotonic: Callable[[], float] = time.monotonic
    random: Random = field(default_factory=Random)

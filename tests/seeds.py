import os


def seed_count(default: int) -> int:
    """`SETPOINT_SEEDS=1000` makes every seeded test run longer."""
    return int(os.environ.get("SETPOINT_SEEDS", default))

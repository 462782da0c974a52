"""`setpoint demo`."""

import argparse
import asyncio
import logging
import signal
from collections.abc import Sequence
from importlib import import_module

from setpoint._demo.stage import Stage
from setpoint.testing._cluster import LocalCluster

STORIES = (
    *("pages", "drift", "webhook"),
    *("scheduler", "addon-manager", "helloworld-addon", "kata", "ingress"),
    "races",
)


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="setpoint demo", description="Start a local cluster, play stories on it, and check each outcome."
    )
    parser.add_argument(
        "name", nargs="?", choices=STORIES, metavar="NAME", help=f"only one of: {', '.join(STORIES)}"
    )
    name = parser.parse_args(arguments).name
    logging.basicConfig(format="    (%(levelname)s %(message)s)", level=logging.ERROR)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print("Starting a real etcd and kube-apiserver on loopback...", flush=True)
    with LocalCluster() as cluster:
        asyncio.run(_play(cluster, [name] if name else STORIES))
    print("\nEvery check passed, and the cluster is gone.")
    return 0


async def _play(cluster: LocalCluster, names: Sequence[str]) -> None:
    for name in names:
        story = import_module(f"setpoint._demo.{name.replace('-', '_')}")
        print(f"\n{name}: {(story.__doc__ or '').strip().partition(chr(10))[0]}", flush=True)
        async with cluster.client() as client:
            await Stage(client).perform(story.play)

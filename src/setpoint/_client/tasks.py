"""Runs coroutines side by side. Unlike a TaskGroup, it raises the first error as it is, not in a group."""

import asyncio
from collections.abc import Coroutine, Iterable
from typing import Any


async def run_together(work: Iterable[Coroutine[Any, Any, None]], name: str | None = None) -> None:
    """Returns when all have. If one raises, or this is cancelled, the rest are cancelled and waited for."""
    tasks = [asyncio.create_task(each, name=name) for each in work]
    if not tasks:
        return
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
        for task in tasks:
            if task in done:
                task.result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

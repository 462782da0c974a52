"""`setpoint migrate`."""

import argparse
import asyncio
from collections.abc import Sequence
from functools import partial

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from setpoint._cli import target
from setpoint._client.client import Client
from setpoint._codegen.crds import own_models
from setpoint._manager.operator import Operator
from setpoint._model.errors import UsageError
from setpoint._model.printable import printable
from setpoint._model.resource import group_of
from setpoint._model.versions import crd_name
from setpoint._webhooks.conversion.converter import Converter
from setpoint._webhooks.migration import Migration

_MOST_SHOWN = 20


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="setpoint migrate",
        description="Rewrite the objects of an operator's kinds in the stored version, so that their CRDs "
        "can drop the other versions. It is safe to interrupt, and to run again.",
    )
    parser.add_argument("--kubeconfig", metavar="FILE", help="default: as kubectl finds it, or the pod's own")
    parser.add_argument("--context", metavar="NAME", help="the kubeconfig's context")
    operator, options, _ = target.parse(parser, arguments)
    if not (own_models(operator) or operator._spec.conversions):
        raise UsageError(f"{options.target} has no kind of its own, so there is nothing to migrate")
    # An operator's own flag may have taken the place of either.
    chosen = {name: getattr(options, name, None) for name in ("kubeconfig", "context")}
    defaults = operator._spec.defaults
    client = Client(**{name: value or defaults.get(name) for name, value in chosen.items()})
    asyncio.run(_migrate(operator, client))
    return 0


async def _migrate(operator: Operator, client: Client) -> None:
    conversions, kinds = operator._spec.conversions, own_models(operator)
    kinds.update({crd_name(each.stored): list(each.models.values()) for each in conversions.values()})
    async with client:
        migrations = []
        for models in kinds.values():
            declared = conversions.get((group_of(models[0].api_version), models[0].kind))
            migrations.append(Migration(client._api, models, Converter(declared) if declared else None))
            await migrations[-1].check()
        for migration in migrations:
            await _run(migration)
    if problems := sorted(problem for each in migrations for problem in each.problems):
        more = [f"and {len(problems) - _MOST_SHOWN} more"] if problems[_MOST_SHOWN:] else []
        heading = (
            "these were not rewritten, so keep the old versions, and run this again once they are mended:"
        )
        raise UsageError("\n".join([heading, *map(printable, problems[:_MOST_SHOWN]), *more]))


async def _run(migration: Migration) -> None:
    entries = await migration.find()
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    if entries:
        with Progress(*columns, console=Console(stderr=True)) as progress:
            task = progress.add_task(migration.name, total=len(entries))
            await migration.rewrite(entries, partial(progress.advance, task))
    await migration.finish()
    done = f"{migration.name}: rewrote {len(entries) - len(migration.problems)} of {len(entries)} objects"
    if migration.problems:
        print(done)
    elif migration.old_versions:
        print(f"{done} in {migration.version}; its CRD can now drop {', '.join(migration.old_versions)}")
    else:
        print(
            f"{done} in {migration.version}"
            if entries
            else f"{migration.name}: all are in {migration.version}"
        )

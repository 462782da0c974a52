"""Copies Secrets into other namespaces, and keeps the copies true.

    setpoint run examples/secret_copier.py
    kubectl annotate secret registry copier.example.test/to='team in (web,shop)'
    kubectl label namespace web team=web copier.example.test/accept=true

The annotation is a label selector over namespaces; an empty one selects all that accept copies. Whoever
can label a namespace can read what is offered to it, and whoever can annotate a Secret can offer one.

The controller runs for each namespace, not for each Secret. So a copy whose source has gone is simply one
that is not wanted, even if it went while the operator was down, and no Secret needs a finalizer.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from setpoint import AlreadyExists, Context, LabelSelector, ObjectMeta, Operator, replace
from setpoint import LabelSelectorRequirement as Term
from setpoint.kinds.core_v1 import Namespace, Secret

TO = "copier.example.test/to"
ACCEPT = "copier.example.test/accept"
SOURCE = "copier.example.test/source"
# Holds the namespace's UID, so that a copy which someone carries elsewhere by hand is theirs.
COPY = "copier.example.test/copy"


class Offer(NamedTuple):
    """All that matters of a source. No other change of it wakes a namespace."""

    namespace: str
    name: str
    selector: LabelSelector | None  # None if it cannot be read
    type: str | None
    data: Mapping[str, bytes]

    @property
    def source(self) -> str:
        return f"{self.namespace}/{self.name}"


def parse_selector(text: str) -> LabelSelector | None:
    terms = []
    for part in map(str.strip, re.split(r",(?![^(]*\))", text) if text.strip() else ()):
        if match := re.fullmatch(r"(\S+)\s+(in|notin)\s*\((.+)\)|([^\s!=]+)\s*(==?|!=)\s*(\S*)", part):
            key, sign, values = (group for group in match.groups() if group is not None)
            operator = "NotIn" if sign in ("notin", "!=") else "In"
            terms.append(Term(key=key, operator=operator, values=tuple(map(str.strip, values.split(",")))))
        else:
            terms.append(
                Term(key=part.removeprefix("!"), operator="DoesNotExist" if "!" in part else "Exists")
            )
    selector = LabelSelector(match_expressions=tuple(terms))
    try:
        selector.matches({})
    except ValueError:
        return None
    return selector


def roles(secret: Secret) -> list[str]:
    # A copy is never a source, or copies could keep each other alive. A token is good only where it is.
    if COPY in secret.metadata.labels or secret.type == "kubernetes.io/service-account-token":
        return []
    return ["source"] if TO in secret.metadata.annotations else []


def offer_of(secret: Secret) -> Offer:
    meta = secret.metadata
    return Offer(
        meta.namespace or "", meta.name, parse_selector(meta.annotations[TO]), secret.type, secret.data
    )


operator = Operator("secret-copier")


@operator.controller(Namespace, writes=[Secret])
async def copy(ctx: Context, namespace: Namespace) -> None:
    meta, labels = namespace.metadata, namespace.metadata.labels
    if meta.deletion_timestamp:
        return
    mark = {COPY: meta.uid or ""}
    copies = {each.metadata.name: each for each in ctx.list(Secret, namespace=meta.name, labels=mark)}
    offers: tuple[Offer, ...] = ()
    if labels.get(ACCEPT) == "true":
        offers = ctx.list(
            Secret,
            index=(roles, "source"),
            view=offer_of,
            keep=lambda offer: offer.selector is None or offer.selector.matches(labels),
        )
    # Of two sources with one name, the one that has the place keeps it.
    held = {each.metadata.annotations.get(SOURCE) for each in copies.values()}
    wanted: dict[str, Offer] = {}
    for offer in sorted(offers, key=lambda offer: offer.source not in held):
        # A typo in a selector neither spreads a Secret nor takes it away.
        if offer.namespace == meta.name or (offer.selector is None and offer.source not in held):
            continue
        if (first := wanted.setdefault(offer.name, offer)) is not offer:
            ctx.event("NameTaken", f"{offer.source} is not copied, because {first.source} is", warning=True)
    for name, stale in copies.items():
        if name not in wanted:
            await ctx.delete(stale)
    for name, offer in wanted.items():
        own_meta = ObjectMeta(name=name, namespace=meta.name, labels=mark, annotations={SOURCE: offer.source})
        await place(ctx, Secret(metadata=own_meta, type=offer.type, data=offer.data), copies.get(name))


async def place(ctx: Context, wanted: Secret, old: Secret | None) -> None:
    """Not `apply`, which would adopt a Secret that someone else has only just made."""
    meta = wanted.metadata
    if old is not None and (old.type != wanted.type or (old.immutable and old.data != wanted.data)):
        await ctx.delete(old)  # neither can be changed in place
    elif old is not None:
        marked = replace(old.metadata, annotations={**old.metadata.annotations, **meta.annotations})
        await ctx.update(old, replace(old, metadata=marked, data=wanted.data))
        return
    if ctx.get(Secret, meta.name, namespace=meta.namespace, view=lambda secret: secret.metadata.uid):
        ctx.event("NameTaken", f"{meta.annotations[SOURCE]} is not copied: that name is in use", warning=True)
        return
    with suppress(AlreadyExists):  # which wakes this namespace again
        await ctx.create(wanted, owner=None)


@operator.controller(Secret, wake_on=lambda secret: secret.metadata.annotations.get(TO))
async def check(ctx: Context, secret: Secret) -> None:
    if roles(secret) and offer_of(secret).selector is None:
        ctx.event("BadSelector", f"{TO} must be a label selector, such as team=web", warning=True)

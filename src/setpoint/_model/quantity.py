"""Kubernetes quantities, compared by exact value."""

import re
from decimal import Decimal
from functools import total_ordering
from typing import NoReturn

_NANO = 10**9
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}
_SYNTAX = re.compile(r"([+-]?)([0-9]*)(?:\.([0-9]*))?(?:[eE]([+-]?[0-9]{1,3})|([KMGTPE]i|[numkMGTPE]))?")


def _parse(text: str) -> int:
    match = _SYNTAX.fullmatch(text) if len(text) <= 200 else None
    if match is None or not (match[2] or match[3]):
        raise ValueError(f"{text[:40]!r} is not a quantity; write one like 2, 500m, 1.5Gi or 1e3")
    sign, whole, fraction, exponent, suffix = match.groups("")
    digits = int(whole + fraction) << _BINARY.get(suffix, 0)
    power = 9 - len(fraction) + (int(exponent) if exponent else _DECIMAL.get(suffix, 0))
    # As in Kubernetes, what is finer than a nano rounds away from zero.
    nanos: int = digits * 10**power if power >= 0 else -(-digits // 10**-power)
    return -nanos if sign == "-" else nanos


def _format(nanos: int, binary: bool) -> str:
    if nanos == 0:
        return "0"
    units = [(name, _NANO << bits) for name, bits in _BINARY.items()] if binary else []
    units = units[::-1] + [(name, 10 ** (power + 9)) for name, power in reversed(_DECIMAL.items())]
    return next(f"{nanos // size}{name}" for name, size in units if nanos % size == 0)


@total_ordering
class Quantity:
    """An amount such as `500m` or `1.5Gi`. `Quantity("1000m") == Quantity(1)`; each is sent as written."""

    __slots__ = ("_nanos", "_written")
    _nanos: int
    _written: str | int

    def __init__(self, value: "str | int | float | Decimal | Quantity") -> None:
        if isinstance(value, Quantity):
            value = value._written
        if isinstance(value, bool) or not isinstance(value, (str, int, float, Decimal)):
            raise TypeError(f"Expected a quantity such as 2 or 500m, got `{type(value).__name__}`")
        written = value if isinstance(value, int) else str(value).strip()
        object.__setattr__(self, "_written", written)
        object.__setattr__(self, "_nanos", written * _NANO if isinstance(written, int) else _parse(written))

    @property
    def value(self) -> Decimal:
        """The exact amount, in whole units."""
        whole, rest = divmod(self._nanos, _NANO)
        return Decimal(f"{self._nanos}e-9") if rest else Decimal(whole)

    def _like(self, nanos: int) -> "Quantity":
        return Quantity(_format(nanos, str(self).endswith("i")))

    def __add__(self, other: "Quantity") -> "Quantity":
        if not isinstance(other, Quantity):
            return NotImplemented
        return (self or other)._like(self._nanos + other._nanos)

    def __sub__(self, other: "Quantity") -> "Quantity":
        if not isinstance(other, Quantity):
            return NotImplemented
        return (self or other)._like(self._nanos - other._nanos)

    def __mul__(self, factor: int) -> "Quantity":
        if not isinstance(factor, int):
            return NotImplemented
        return self._like(self._nanos * factor)

    __rmul__ = __mul__

    def __eq__(self, other: object) -> bool:
        return self._nanos == other._nanos if isinstance(other, Quantity) else NotImplemented

    def __lt__(self, other: "Quantity") -> bool:
        return self._nanos < other._nanos if isinstance(other, Quantity) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._nanos)

    def __bool__(self) -> bool:
        return self._nanos != 0

    def __str__(self) -> str:
        return str(self._written)

    def __repr__(self) -> str:
        return f"Quantity({self._written!r})"

    def __reduce__(self) -> tuple[type["Quantity"], tuple[str | int]]:
        return Quantity, (self._written,)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a Quantity is immutable")

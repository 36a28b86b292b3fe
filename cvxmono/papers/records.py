"""Compares a recorded decision with the one that its rule takes again."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..errors import CertificateError

# Running sums round differently when the rows come in other batches.
TOLERANCE = 1e-9


def check_kind(rows: int, certificate: Any, kind: type[Any]) -> None:
    """Refuse a missing certificate, or one that another rule made."""
    if not isinstance(certificate, kind):
        raise CertificateError(f"The decision at {rows} rows needs a {kind.__name__}, but has {certificate!r}.")


def check_same(rows: int, recorded: Any, found: Any, names: Iterable[str]) -> None:
    """Refuse a record that differs in any of these fields."""
    for name in names:
        if not same(claimed := getattr(recorded, name), actual := getattr(found, name)):
            raise CertificateError(f"At {rows} rows the record gives {name} = {claimed!r}, but it is {actual!r}.")


def same(first: Any, second: Any) -> bool:
    """Whether two values agree up to rounding, through dataclasses, arrays and containers."""
    if first is second:
        return True
    if isinstance(first, Real) and isinstance(second, Real):
        if isinstance(first, Integral) and isinstance(second, Integral):
            return first == second
        return math.isclose(first, second, rel_tol=TOLERANCE, abs_tol=TOLERANCE / 1000)
    return type(first) is type(second) and _same_parts(first, second)


def _same_parts(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray):
        return first.shape == second.shape and np.allclose(first, second, TOLERANCE, TOLERANCE / 1000, equal_nan=True)
    if is_dataclass(first):
        return all(same(getattr(first, field.name), getattr(second, field.name)) for field in fields(first))
    if isinstance(first, Mapping):
        return first.keys() == second.keys() and all(same(first[key], second[key]) for key in first)
    if isinstance(first, tuple | list):
        return len(first) == len(second) and all(map(same, first, second))
    return bool(first == second) or (hasattr(first, "__dict__") and same(vars(first), vars(second)))

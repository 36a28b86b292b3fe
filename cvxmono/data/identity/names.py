"""IDs, groups and segments: one name for each row, which is the same name however a reader has typed it.

Streams store the keys of names, so a change to them is a change of format.
"""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ..tables import frames
from ..tables.arrays import Indices, check_complete, unpadded
from ..tables.columns import Column
from .marks import Keys, scrambled

NO_SEGMENT = "(missing)"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d:\d\d)?)?")


def as_names(values: Any, argument: str, rows: int | None = None) -> NDArray[Any]:
    """One name for each row, with none missing. Several columns, or tuples, are crossed into one text."""
    values = frames.unwrapped(values)
    if frames.is_frame(values):
        return _crossed([column.cells for column in frames.columns(values)], argument, rows)
    if getattr(values, "nlevels", 1) > 1:
        values = list(values)  # a pandas MultiIndex
    check_complete(values, argument)
    names = unpadded(values)
    if names.ndim == 1 and len(names) and isinstance(names[0], tuple):
        names = unpadded(names.tolist())
    if names.ndim == 2:
        return _crossed(list(names.T), argument, rows)
    if names.ndim != 1 or rows not in (None, len(names)):
        raise InputError(f"{argument} must hold one value for each row, but has shape {names.shape}.")
    if names.dtype.kind == "f" and not np.all(np.abs(names) <= 2.0 ** (np.finfo(names.dtype).nmant + 1)):
        raise InputError(f"{argument} holds NaN, or floats too large to be told apart. Read that column as text.")
    return names


def as_segments(values: Any, rows: int) -> NDArray[Any]:
    """As `as_names`, but rows with no label are a segment of their own."""
    values = frames.unwrapped(values)
    if frames.is_frame(values):
        return _crossed([as_segments(column.cells, rows) for column in frames.columns(values)], "segments", rows)
    labels = unpadded(values)
    if labels.ndim == 1 and labels.dtype.kind in "fO":
        codes, distinct = Column(None, labels).distinct
        if codes.min(initial=0) < 0:
            values = np.fromiter([*distinct, NO_SEGMENT], object)[codes]
    return as_names(values, "segments", rows)


def keys_of(names: NDArray[Any]) -> Keys:
    """A key for each name. 17, 17.0 and "17" are one name, and so is one moment in any unit, zone or ISO spelling."""
    if names.dtype.kind in "mM":
        names = names.astype(f"{names.dtype.kind}8[ns]").view(np.int64)
    elif names.dtype.kind not in "biu":
        names = np.array([_number(name) % 2**64 for name in names.tolist()], np.uint64)
    return np.maximum(scrambled(names), np.uint64(1))  # the key 0, which -1 would get, stands for no name


def text_keys_of(names: NDArray[Any]) -> Iterator[Keys]:
    """The keys that moments have as plain text, in each spelling. A stream of format 1 knew them by those."""
    moments = [_moment(name) for name in names.tolist()] if names.dtype.kind == "O" else []
    if names.dtype.kind == "M":
        moments = [_moment(name) for name in names.astype("M8[us]").tolist()]
    if not any(moments):
        return
    yield _text_keys(names.tolist())
    yield _text_keys([moment and moment.astimezone(UTC) for moment in moments])
    yield _text_keys([moment and moment.astimezone(UTC).replace(tzinfo=None) for moment in moments])
    midnights = [moment if moment and moment.time() == _EPOCH.time() else None for moment in moments]
    yield _text_keys([moment and moment.date() for moment in midnights])


def coded(names: NDArray[Any]) -> tuple[Indices, list[str]]:
    """A code for each row, and the text of the name that each code stands for."""
    if names.dtype.kind == "O":
        codes, distinct = Column(None, names).distinct
    else:
        values, codes = np.unique(names, return_inverse=True)
        distinct = list(values) if names.dtype.kind in "mM" else values.tolist()
    texts, merged = np.unique(np.array(list(map(spelled, distinct)), object), return_inverse=True)
    return merged[codes], texts.tolist()


def spelled(name: Any) -> str:
    """A name as text. A moment has one spelling, whatever its type, unit and zone."""
    if isinstance(name, float) and name.is_integer():
        return str(int(name))
    if isinstance(name, np.datetime64):
        name = name.astype("M8[us]").item()
    if moment := _moment(name):
        return str(moment.astimezone(UTC).replace(tzinfo=None)).removesuffix(" 00:00:00")
    return str(name).strip()


def _crossed(columns: list[Any], argument: str, rows: int | None) -> NDArray[Any]:
    parts = [as_names(column, argument, rows) for column in columns]
    if len(parts) == 1:
        return parts[0]
    texts = [np.array(labels, object)[codes] for codes, labels in map(coded, parts)]
    return np.array([" | ".join(row) for row in zip(*texts, strict=True)], object)


def _number(name: Any) -> int:
    if isinstance(name, np.datetime64):
        return int(name.astype("M8[ns]").view(np.int64))
    span = name if isinstance(name, timedelta) else None
    if moment := _moment(name):
        span = moment - _EPOCH
    if span is not None:
        return span // timedelta(microseconds=1) * 1000 + getattr(name, "nanosecond", 0)
    text = spelled(name)
    if len(text) < 20 and text.removeprefix("-").isdecimal() and str(int(text)) == text:
        return int(text)
    return _digest(text)


def _moment(name: Any) -> datetime | None:
    """The moment that a name stands for, if any. One with no zone is taken to be in UTC."""
    if isinstance(name, str) and name[4:5] == "-" and _TIMESTAMP.fullmatch(name):
        with suppress(ValueError):
            name = datetime.fromisoformat(name)
    if isinstance(name, datetime):
        return name if name.tzinfo else name.replace(tzinfo=UTC)
    return datetime(name.year, name.month, name.day, tzinfo=UTC) if isinstance(name, date) else None


def _text_keys(names: list[Any]) -> Keys:
    return scrambled(np.array([_digest(str(name).strip()) for name in names], np.uint64))


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest())

"""Regression targets and class labels, read by the same code as a column of features.

A row of weight 0 is absent, so its target may be missing. It then gets another row's, which keeps every later check
and loss defined.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.utils import column_or_1d

from ...errors import InputError
from . import frames, reading, spelling
from .arrays import ALPHABET, Floats, Indices, Mask, as_floats, check_spellings, is_finite, unpadded
from .columns import Column

_WHOLE = re.compile(r"-?\d+")
_NAME_THE_MARK = "Read y as numbers, by giving its decimal mark to the reader of the file."


class Targets(NamedTuple):
    """Finite `values`, and the decimal mark that their text has shown, which is the `convention` of later batches."""

    values: Floats
    convention: str | None = None


def read_targets(
    y: Any, rows: int | None = None, weights: Any = None, convention: str | None = None, *, warn: bool = False
) -> Targets:
    """One finite number for each row. The values may share memory with y.

    Args:
        rows: The number of rows that y must have, if it is known.
        weights: The rows' weights, unchecked. They are read only if a target is missing.
        convention: The decimal mark of earlier batches.
        warn: Whether a table of one column gets scikit-learn's warning.
    """
    if _is_clean(y, rows):
        return Targets(y.astype(np.float64, copy=False), convention)
    column = _column(y, rows, warn)
    if column.holds == "date":
        raise InputError("y holds dates or durations. Give them as numbers, in the unit that you want predicted.")
    read = reading.numbers(column, convention, remedy=_NAME_THE_MARK)
    values = read.values
    if (missing := ~np.isfinite(values)).any():
        _check_absent(column, missing, weights, read.strays)
        values = np.where(missing, 1.0 if missing.all() else values[missing.argmin()], values)
    return Targets(values, read.convention or convention)


def read_labels(
    y: Any, rows: int | None = None, weights: Any = None, classes: NDArray[Any] | None = None, *, warn: bool = False
) -> NDArray[Any]:
    """One label for each row, with each class spelled in one way: `1`, `1.0` and `"1.0"` are one class.

    A label that means one of the known `classes` is returned as that class, and any other in their type if it can be.
    Words that differ only in case or spaces are an error. The other arguments are those of `read_targets`.
    """
    if _is_clean(y, rows) and (same := _in_type_of(y, classes)) is not None:
        return same
    column = _column(y, rows, warn)
    if column.declared in ("number", "boolean"):
        plain = column.cells if isinstance(column.cells, np.ndarray) else column.cells.to_numpy()
        if _is_clean(plain, rows) and (same := _in_type_of(plain, classes)) is not None:
            return same

    known = [] if classes is None else _listed(classes)
    codes, cells = column.distinct
    gaps = _gaps(cells, known)
    if (missing := column.spread(np.array([cell in gaps for cell in cells], bool), True)).any():
        _check_absent(column, missing, weights, ())
        if missing.all():
            return _stand_ins(classes, len(codes))
        codes = np.where(missing, codes[missing.argmin()], codes)

    kept = np.array([cell not in gaps for cell in cells])
    labels = _spelled([cell for cell in cells if cell not in gaps], known)
    _check_distinct(list(dict.fromkeys([*known, *labels])), known)
    return _as_array(labels, column.cells if classes is None else classes)[(kept.cumsum() - 1)[codes]]


def class_codes(labels: NDArray[Any], classes: NDArray[Any]) -> Indices:
    """The position in `classes` of the class that each label means, however either is typed, or -1 for none."""
    if labels.dtype.kind in "biuf" and classes.dtype.kind in "biuf":
        order = classes.argsort()
        nearest = order.take(classes.searchsorted(labels, sorter=order), mode="clip")
        return np.where(classes[nearest] == labels, nearest, -1)
    column = Column("y", labels)
    return column.spread(np.array(_places(column.distinct[1], _listed(classes)), np.intp), -1)


def _is_clean(y: Any, rows: int | None) -> bool:
    if type(y) is not np.ndarray or y.ndim != 1 or (rows is not None and len(y) != rows):
        return False
    return y.dtype.kind in "biu" or is_finite(y)


def _in_type_of(numbers: NDArray[Any], classes: NDArray[Any] | None) -> NDArray[Any] | None:
    """The numbers in the dtype of the classes, or None if that would change one."""
    if classes is None or classes.dtype == numbers.dtype:
        return numbers
    if classes.dtype.kind not in "biuf":
        return None
    with np.errstate(invalid="ignore", over="ignore"):
        cast = numbers.astype(classes.dtype)
    return cast if np.array_equal(cast, numbers) else None


def _column(y: Any, rows: int | None, warn: bool) -> Column:
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    y = frames.unwrapped(y)
    if frames.is_frame(y) and y.shape[1] == 1:
        column_or_1d(np.zeros((1, 1)), warn=warn)  # for its warning
        cells = frames.columns(y)[0].cells
    elif nw.dependencies.is_into_series(y):
        cells = nw.from_native(y, series_only=True)
    else:
        cells = _vector(y, warn)
    if rows is not None and len(cells) != rows:
        raise InputError(f"X and y have inconsistent numbers of samples: X has {rows} rows but y has {len(cells)}.")
    return Column("y", cells)


def _vector(y: Any, warn: bool) -> NDArray[Any]:
    if np.ma.is_masked(y):
        y = np.where(y.mask, np.array(None), y.data)
    try:
        return column_or_1d(y if type(y) is np.ndarray else unpadded(y), warn=warn)
    except (ValueError, TypeError) as error:
        raise InputError(f"y is not a vector with one value for each row: {error}") from error


def _check_absent(column: Column, missing: Mask, weights: Any, strays: Sequence[Any]) -> None:
    """Refuse a row that counts and has no target."""
    if weights is not None:
        weights = as_floats(weights, "sample_weight")
        if len(weights) != len(missing):
            raise InputError(f"sample_weight has {len(weights)} entries for {len(missing)} rows.")
        missing = missing & (weights != 0)
    if not missing.any():
        return
    row = int(missing.argmax())
    code = column.distinct[0][row]
    cell = None if code < 0 else column.distinct[1][code]
    remedy = "Drop such rows, or give them a sample_weight of 0."
    if cell in strays:
        raise InputError(f"y holds {cell!r} at row {row}, which does not convert to float. Mend it. {remedy}")
    if cell is None:
        raise InputError(f"Input y contains NaN, None, a masked or another missing value, at row {row}. {remedy}")
    if np.isinf(spelling.number(cell)[0]):
        raise InputError(f"Input y contains infinity, at row {row}. {remedy}")
    shown = f"{cell!r}, which is" if spelling.fold(cell) else "blank labels, which are"
    raise InputError(f"y holds {shown} read as missing, at row {row}. {remedy} If it is a class, rename it.")


def _listed(values: NDArray[Any]) -> list[Any]:
    return list(values) if values.dtype.kind in "mM" else values.tolist()


def _gaps(cells: list[Any], known: list[Any]) -> set[Any]:
    """The cells that stand for no label. Among characters, a space and a question mark are labels."""
    texts = {cell for cell in cells if isinstance(cell, str)}
    gaps: set[Any] = {text for text in texts if spelling.fold(text) in spelling.GAPS}
    characters = [each for each in (texts - gaps).union(known) if isinstance(each, str) and len(each) == 1]
    if len(characters) > ALPHABET or set(characters) & set(".,!"):
        gaps = {text for text in gaps if len(text) != 1}
    return gaps.union({np.inf, -np.inf}).difference(known)


def _stand_ins(classes: NDArray[Any] | None, rows: int) -> NDArray[Any]:
    if classes is None or not len(classes):
        raise InputError("y has no labels: every one is missing.")
    return classes[:1].repeat(rows)


def _whole(cell: Any) -> str | None:
    """The digits of a cell that is a whole number or a boolean in any spelling, and None for any other."""
    key = spelling.category(re.sub(r"(?<=\d),00?$", "", spelling.fold(cell)))
    return key if _WHOLE.fullmatch(key) else None


def _places(cells: list[Any], known: list[Any]) -> list[int]:
    """The position of the known class that each cell means, or -1."""
    exact = {label: place for place, label in enumerate(known)}
    if exact.keys() >= set(cells):
        return [exact[cell] for cell in cells]
    alike = defaultdict(list)
    for place, label in enumerate(known):
        alike[_whole(label) or spelling.category(label)].append(place)

    def loose_place(cell: Any) -> int:
        whole = _whole(cell)
        places = alike[whole or spelling.category(cell)]
        if len(places) != 1:
            return -1
        # Two texts must agree to the letter unless they are whole numbers: 3.1 and 3.10 may be versions.
        both_text = isinstance(cell, str) and isinstance(known[places[0]], str)
        return places[0] if whole or not both_text else -1

    return [exact[cell] if cell in exact else loose_place(cell) for cell in cells]


def _spelled(cells: list[Any], known: list[Any]) -> list[Any]:
    """The label of each distinct cell: a known class, or else the plainest spelling of its value."""
    places = _places(cells, known)
    labels = {cell: known[place] for cell, place in zip(cells, places, strict=True) if place >= 0}
    new = [cell for cell in cells if cell not in labels]
    wholes = {cell: _whole(cell) for cell in new}
    plainest: dict[str, Any] = {}
    for cell in sorted(new, key=lambda each: (isinstance(each, str), len(str(each)), str(each))):
        whole = wholes[cell]
        labels[cell] = plainest.setdefault(whole, cell) if whole else cell

    are_text = [isinstance(label, str) for label in [*known, *labels.values()]]
    if any(are_text) and not all(are_text):
        labels |= _of_one_type(labels, wholes, known)
    return [labels[cell] for cell in cells]


def _of_one_type(labels: dict[Any, Any], wholes: dict[Any, str | None], known: list[Any]) -> dict[Any, Any]:
    """Labels must sort, so the new ones, whose digits are in `wholes`, become all numbers or all text."""
    spell_numbers = all(whole for cell, whole in wholes.items() if isinstance(cell, str))
    if spell_numbers and not any(isinstance(label, str) for label in known):
        return {cell: int(whole) for cell, whole in wholes.items() if whole}
    return {cell: spelling.spell(labels[cell]) for cell in wholes}


def _check_distinct(labels: list[Any], known: list[Any]) -> None:
    """Refuse new labels that may or may not be one class."""
    texts = sorted(label for label in labels if isinstance(label, str))
    if len(labels) == len(known) or not texts:
        return
    check_spellings(np.array(texts, dtype=object))
    first: dict[str, str] = {}
    for text in texts:
        twin = first.setdefault(spelling.category(text), text)
        if spelling.fold(twin) != spelling.fold(text) and spelling.category(text) and not {twin, text} <= set(known):
            raise InputError(
                f"The labels {twin!r} and {text!r} are one value in two spellings. Spell each class one way. "
                "If they are different classes, number them with a LabelEncoder."
            )


def _as_array(labels: list[Any], like: Any) -> NDArray[Any]:
    """Numbers get a dtype of their own, and text that of NumPy only if it came in one."""
    dtype = like.dtype if isinstance(like, np.ndarray) else np.dtype(object)
    if dtype.kind in "USmM" or all(isinstance(label, int | float | np.number | np.bool_) for label in labels):
        array = np.array(labels)
        return array.astype(np.result_type(array, dtype)) if array.dtype.kind == dtype.kind in "US" else array
    return np.fromiter(labels, object, len(labels))

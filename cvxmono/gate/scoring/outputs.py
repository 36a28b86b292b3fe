"""What a model's output is: labels, probabilities, scores or numbers. Each reading refuses what it cannot be."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from ...data.tables import frames
from ...data.tables.arrays import Floats, unpadded
from ...data.tables.targets import class_codes
from ...errors import InputError

ROUNDING = 0.05  # by which probabilities may miss a sum of 1: logs often keep only two decimals
EXACT = 1e-6  # single precision


def as_numbers(output: Any) -> Floats:
    """One prediction of a target for each row."""
    numbers = _floats(output, "numbers")
    if numbers.ndim != 1:
        raise InputError(f"The model gives outputs of shape {numbers.shape}, where one number for each row is needed.")
    return numbers


def as_scores(output: Any, classes: int) -> Floats:
    """A score for each class, or one for each row if there are two."""
    scores = _floats(output, "scores")
    if scores.shape[1:] not in ((classes,), () if classes <= 2 else None):
        raise InputError(f"The model gives scores of shape {scores.shape}, but it has {classes} classes.")
    return scores


def as_probabilities(output: Any, classes: int) -> Floats:
    """A probability for each class. Of two classes, a model may give that of the second alone."""
    output = np.asarray(output)
    if output.ndim == 1 and _are_labels(output):
        raise InputError('The model gives labels, but the guarded risk needs probabilities. Try risk="error".')
    chances = _floats(output, "probabilities")
    if chances.ndim == 1:
        chances = np.column_stack([1 - chances, chances]) if classes > 1 else chances[:, None]
    if chances.shape[1:] != (classes,):
        raise InputError(
            f"The model gives probabilities of shape {output.shape}, but it has {classes} classes. "
            "Name the class of each of its columns in classes=."
        )
    totals = row_sums(chances)
    miss = np.abs(totals - 1).max(initial=0)
    if not (miss <= ROUNDING and chances.min(initial=0) >= -EXACT):
        check_no_nan(chances)
        raise InputError(
            "The model's outputs are not probabilities: each lies in [0, 1], and those of a row sum to 1. "
            'Turn scores into probabilities first, or guard risk="auc".'
        )
    # A sum above 1 would lower the log loss, and so could win a duel.
    return chances if miss <= EXACT else chances / totals[:, None]


def as_labels(output: Any, classes: NDArray[Any]) -> NDArray[Any]:
    """One of the classes for each row. Probabilities are read as the likeliest class."""
    output = np.asarray(output)
    if output.ndim == 1 or output.shape[1:] == (1,):
        output = output.ravel()
        codes = class_codes(output, classes)
        if not len(codes) or codes.min() >= 0:
            return classes[codes]
        check_no_nan(output)
        if _are_labels(output) or len(classes) != 2 or np.abs(output.astype(float) - 0.5).max() > 0.5:
            raise InputError(
                f"The model predicts {output[[codes.argmin()]].tolist()[0]!r}, which is neither one of the classes "
                f"{classes.tolist()} nor a probability. Have it give labels, or a probability for each of classes=."
            )
    return classes[as_probabilities(output, len(classes)).argmax(axis=1)]


def as_rows(output: Any) -> Any:
    """An array with an entry for each row, from any column. A table stays one, since its columns' names may matter."""
    if type(output) is np.ndarray and output.dtype.kind != "O":
        return output
    if frames.is_frame(output := frames.unwrapped(output)):
        return output
    if (
        nw.dependencies.is_into_series(output)
        and (series := nw.from_native(output, series_only=True)).dtype.is_nested()
    ):
        output = series.to_list()  # NumPy would drop the names of a record's fields
    cells = unpadded(output)
    if cells.ndim != 1 or not len(cells) or not isinstance(cells[0], list | tuple | np.ndarray):
        return cells
    try:
        return np.array(cells.tolist(), dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The model's outputs are not lists of numbers that have one length: {error}") from error


def in_order_of(output: Any, labels: NDArray[Any]) -> Any:
    """With columns or keys that are named after the labels in their order. Any other output keeps its own."""
    output = as_rows(output)
    if frames.is_frame(output):
        columns = {column.name: column.cells for column in frames.columns(output)}
        made_up = list(columns) == list(range(len(columns)))  # by pandas
        by_label = None if made_up else _by_label(columns, labels)
        return output if by_label is None else by_label
    if output.ndim == 1 and len(output) and isinstance(output[0], Mapping):
        return _from_records(output, labels)
    return output


def _from_records(records: NDArray[Any], labels: NDArray[Any]) -> NDArray[Any]:
    keys = records[0].keys()
    by_label = None
    if all(isinstance(record, Mapping) and record.keys() == keys for record in records):
        by_label = _by_label({key: [record[key] for record in records] for key in keys}, labels)
    if by_label is None:
        raise InputError(f"The model gives records, so each needs just the classes {labels.tolist()} as its keys.")
    return by_label


def _by_label(columns: Mapping[Any, Any], labels: NDArray[Any]) -> NDArray[Any] | None:
    """None unless there is just one column for each label."""
    names = list(columns)
    codes = class_codes(np.array(names, object), labels)
    if sorted(codes) != list(range(len(labels))):
        return None
    return np.column_stack([unpadded(columns[names[place]]) for place in np.argsort(codes)])


def row_sums(table: Floats) -> Floats:
    """Of a few columns. A matrix product would wake BLAS's threads, which then slow a booster's own."""
    return sum(table.T[1:], table[:, 0]) if table.shape[1] <= 4 else np.einsum("ik->i", table)


def check_no_nan(output: NDArray[Any]) -> None:
    """Refuse an output that says nothing about some row."""
    if output.dtype.kind == "f" and np.isnan(output).any():
        raise InputError(f"The model's output contains NaN, at row {np.argwhere(np.isnan(output))[0, 0]} of the batch.")


def _are_labels(output: NDArray[Any]) -> bool:
    """A log may hold probabilities as text or as decimals."""
    if output.dtype.kind not in "OUS":
        return output.dtype.kind != "f"
    try:
        return bool(np.all(output.astype(float) % 1 == 0))
    except (TypeError, ValueError):
        return True


def _floats(output: Any, meaning: str) -> Floats:
    try:
        values = np.asarray(output, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The model's outputs are not {meaning}: {error}") from error
    return values.ravel() if values.shape[1:] == (1,) else values

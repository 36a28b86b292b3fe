"""What a model's output is: labels, probabilities, scores or numbers. Each reading refuses what it cannot be."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data.tables import frames
from ...data.tables.arrays import Floats, unpadded
from ...data.tables.targets import class_codes
from ...errors import InputError

ROUNDING = 1e-2  # by which probabilities may miss a sum of 1: logs often keep only three decimals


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
    if len(totals) and not (chances.min() >= -1e-6 and 1 - ROUNDING <= totals.min() <= totals.max() <= 1 + ROUNDING):
        check_no_nan(chances)
        raise InputError(
            "The model's outputs are not probabilities: each lies in [0, 1], and those of a row sum to 1. "
            'Turn scores into probabilities first, or guard risk="auc".'
        )
    return chances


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


def in_order_of(output: Any, labels: NDArray[Any]) -> Any:
    """A table whose columns are named after the labels, with those in their order. Any other output is left alone."""
    if not frames.is_frame(table := frames.unwrapped(output)):
        return output
    columns = list(frames.columns(table))
    names = [column.name for column in columns]
    codes = class_codes(np.array(names, object), labels)
    if sorted(codes) != list(range(len(labels))) or names == list(range(len(names))):  # pandas makes those up
        return output
    return np.column_stack([unpadded(columns[place].cells) for place in np.argsort(codes)])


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

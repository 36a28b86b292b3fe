"""A `TableEncoder` inside a guarded pipeline: what it says of the input, and what the later steps need of it."""

from collections.abc import Sequence
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from ...data.tables.reading import NO_HINTS, Hints
from .table import TableEncoder, hints_of


def hints_for(estimator: Any, name: Any) -> Hints:
    """What the encoder that opens a pipeline, if one does, has been told about a column."""
    return NO_HINTS if (encoder := _reader(estimator)) is None else hints_of(encoder, name)


def takes_columns_by_name(estimator: Any) -> bool:
    """Whether a pipeline opens with an encoder, to which the order of the columns, and any new one, mean nothing."""
    return _reader(estimator) is not None


def hand_down(earlier: Any, estimator: Any) -> None:
    """Tell the next fit of a pipeline's opening encoder what that of a fitted one has settled.

    A window of recent rows may lack the cell that showed which of day and month comes first, or that digits are codes.
    """
    old, new = _opening(earlier), _opening(estimator)
    if old is not None and new is not None and hasattr(old, "_encodings"):
        new.__dict__["_earlier"] = {each.name: each for each in old._encodings}


def choose_output(estimator: Any) -> None:
    """Settle each `sparse_output="auto"` inside an estimator, as far as its later steps are known."""
    steps = _steps(estimator)
    for place, step in enumerate(steps):
        if isinstance(step, TableEncoder) and step.sparse_output == "auto":
            step.sparse_output = _output_for(steps[place + 1 :])
        else:
            # A search may put any step after an encoder inside it.
            for encoder in _unfrozen_encoders(step):
                if encoder.sparse_output == "auto":
                    encoder.sparse_output = False


def _unfrozen_encoders(part: Any) -> list[TableEncoder]:
    """The encoders at any depth that a clone owns. It shares a frozen estimator with the user's own object."""
    if isinstance(part, TableEncoder):
        return [part]
    if isinstance(part, BaseEstimator) and not isinstance(part, FrozenEstimator):
        part = list(part.get_params(deep=False).values())
    return [found for inner in part for found in _unfrozen_encoders(inner)] if isinstance(part, list | tuple) else []


def _reader(estimator: Any) -> TableEncoder | None:
    """The encoder that first sees the rows, frozen or not."""
    first = next(iter(_steps(estimator)), None)
    return _reader(first.estimator) if isinstance(first, FrozenEstimator) else _opening(estimator)


def _opening(estimator: Any) -> TableEncoder | None:
    first = next(iter(_steps(estimator)), None)
    return first if isinstance(first, TableEncoder) else None


def _steps(estimator: Any) -> list[Any]:
    if isinstance(estimator, Pipeline):
        return [inner for _, step in estimator.steps for inner in _steps(step)]
    return [] if estimator is None or isinstance(estimator, str) else [estimator]


def _output_for(later: Sequence[Any]) -> bool | str:
    # A function's tags allow sparse input whatever the function does.
    known = all(isinstance(step, BaseEstimator) and not isinstance(step, FunctionTransformer) for step in later)
    if not (known and all(get_tags(step).input_tags.sparse for step in later)):
        return False
    # A model of 50 rows may have to score a million. These lose nothing on sparse rows; others change their method.
    same = all(isinstance(step, LogisticRegression) or type(step).__module__.startswith("cvxmono") for step in later)
    return "wide" if same else "auto"

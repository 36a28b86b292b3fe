"""A `TableEncoder` inside a guarded pipeline: what it says of the input, and what the later steps need of it."""

from collections.abc import Sequence
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from ...data.reading import NO_HINTS, Hints
from .table import TableEncoder, hints_of


def hints_for(estimator: Any, name: Any) -> Hints:
    """What the encoder that opens a pipeline, if one does, has been told about a column."""
    first = next(iter(_steps(estimator)), None)
    return hints_of(first, name) if isinstance(first, TableEncoder) else NO_HINTS


def choose_output(estimator: Any) -> None:
    """Settle each `sparse_output="auto"` inside an estimator, as far as its later steps are known."""
    steps = _steps(estimator)
    for place, step in enumerate(steps):
        if isinstance(step, TableEncoder) and step.sparse_output == "auto":
            step.sparse_output = _output_for(steps[place + 1 :])
        elif isinstance(step, BaseEstimator):
            # A search may put any step after an encoder inside it.
            for part in step.get_params().values():
                if isinstance(part, TableEncoder) and part.sparse_output == "auto":
                    part.sparse_output = False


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

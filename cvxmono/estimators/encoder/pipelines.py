"""Fits the output of a pipeline's `TableEncoder` to the steps that follow it."""

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from .table import TableEncoder


def choose_output(estimator: Any, later_take_sparse: bool = True) -> bool:
    """Settle each `sparse_output="auto"` inside an estimator, and say whether the estimator takes sparse input.

    A model that is fitted on 50 rows may have to score a million, so the size of its own rows is no guide.
    """
    if isinstance(estimator, TableEncoder):
        if estimator.sparse_output == "auto":
            estimator.sparse_output = "wide" if later_take_sparse else False
        return False
    if isinstance(estimator, Pipeline):
        for _, step in reversed(estimator.steps):
            later_take_sparse = choose_output(step, later_take_sparse)
        return later_take_sparse
    if not isinstance(estimator, BaseEstimator):
        return later_take_sparse and estimator in (None, "passthrough")
    for part in estimator.get_params().values():
        # A search or an ensemble may put any step after its pipeline's encoder.
        if isinstance(part, TableEncoder):
            choose_output(part, False)
    # A function's tags allow sparse input whatever the function does.
    return later_take_sparse and get_tags(estimator).input_tags.sparse and not hasattr(estimator, "func")

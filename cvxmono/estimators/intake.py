"""Input checks for the estimators."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import check_array, column_or_1d, get_tags
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import validate_data

from ..data.identity.batch import with_classes
from ..data.tables import frames
from ..data.tables.arrays import (
    Matrix,
    as_floats,
    check_columns,
    check_spellings,
    check_unmasked,
    unpadded,
)
from ..data.tables.arrays import is_plain as is_plain
from ..data.tables.targets import class_codes, read_labels, read_targets
from ..errors import InputError
from ..program.objective import LARGEST_SCORES
from .encoder.pipelines import choose_output, hand_down, hints_for, takes_columns_by_name

# Among this many rows, labels that mostly differ are no classes.
_ID_ROWS = 100
# With more classes, the solver's limit holds for any estimator: each duel keeps a score for every row and class.
_MANY_CLASSES = 1000
_ANY_CELLS: dict[str, Any] = {"accept_sparse": "csr", "dtype": None, "ensure_all_finite": False}


def floats(X: Any) -> Matrix:
    """X as finite floats, dense or CSR. A cell of the wrong type is a TypeError, as scikit-learn's checks demand."""
    try:
        return as_floats(X, "X", table=True)
    except InputError as error:
        if isinstance(X, np.ndarray) and isinstance(error.__cause__, TypeError):
            raise error.__cause__ from None
        raise


def numbers(owner: Any, X: Any, reset: bool, *, empty: bool = False) -> Matrix:
    """X as finite floats, dense or CSR, with the columns that `owner` knows. `empty` allows a table of no rows."""
    if frames.is_frame(X := frames.unwrapped(X)):
        # A renamed column is the cause, and the gaps that `reindex` leaves in it are only the symptom.
        check_columns(owner, X, reset)
        return np.empty(X.shape) if empty and has_no_rows(X) else floats(X)
    X = np.empty(X.shape) if empty and has_no_rows(X) else floats(X)
    check_columns(owner, X, reset)
    return X


def has_no_rows(X: Any) -> bool:
    """Whether X is a table with columns but no rows, as a filter or a chunked reader can leave."""
    shape: tuple[int, ...] = getattr(X, "shape", ())
    return len(shape) == 2 and shape[0] == 0


def form(X: Any, earlier: Any = None) -> Any:
    """What `cells` needs to know of the rows so far, which is none of their cells. X is what it last returned."""
    if frames.is_frame(X):
        return frames.form_of(X) if earlier is None else earlier.updated(X)
    return X[:0].copy()


def cells(owner: Any, X: Any, reset: bool, like: Any) -> Any:
    """X with its text and gaps left for a wrapped estimator, in the form of `like`: earlier rows, or their `form`."""
    X = frames.unwrapped(X)
    check_unmasked(X, "X")
    if reset:
        like = None
    elif frames.is_frame(like):
        like = frames.form_of(like)
    if isinstance(like, frames.TableForm) or (like is None and frames.is_frame(X)):
        return _table_cells(owner, X, like)
    return _array_cells(owner, X, like)


def _table_cells(owner: Any, X: Any, like: frames.TableForm | None) -> Any:
    """For a stream whose first batch is a table."""
    estimator = getattr(owner, "estimator", None)
    if like is not None and takes_columns_by_name(estimator):
        X = frames.by_name(X, list(map(str, like.forms)))
    if frames.is_frame(X):
        if 0 in X.shape:
            raise InputError(f"X needs at least one row and one column, but has shape {X.shape}.")
        check_columns(owner, X, like is None)
    else:
        X = validate_data(owner, X if sparse.issparse(X) else unpadded(X), reset=False, **_ANY_CELLS)
        X = X.toarray() if sparse.issparse(X) else X
    return frames.admit(X, like, partial(hints_for, estimator))


def _array_cells(owner: Any, X: Any, like: Any) -> Any:
    """For a stream whose first batch is an array, a sparse matrix or a list of documents."""
    if not (sparse.issparse(X) or frames.is_frame(X)):
        X = unpadded(X)
    has_documents = isinstance(X, np.ndarray) and X.ndim == 1 and X.dtype == object
    wants_documents = has_documents if like is None else like.ndim == 1
    if wants_documents:
        if not has_documents:
            raise InputError("X must hold one document per row, as it did in the first batch.")
        return check_array(X, ensure_2d=False, **_ANY_CELLS)
    X = validate_data(owner, X, reset=like is None, **_ANY_CELLS)
    return X.astype(np.float64, copy=False) if X.dtype.kind == "f" else X


def unfitted(estimator: Any, earlier: Any = None) -> Any:
    """A fresh copy of an estimator, in which any `TableEncoder` gives what the later steps can take.

    `earlier` is a model of the same stream, whose reading of the columns the copy keeps.
    """
    estimator = clone(estimator)
    choose_output(estimator)
    hand_down(earlier, estimator)
    return estimator


def targets(y: Any, rows: int, numeric: bool, weights: Any = None) -> NDArray[Any]:
    """y as one finite target or label per row."""
    if numeric:
        return read_targets(y, rows, weights, warn=True).values
    return read_labels(y, rows, weights, warn=True)


def check_size(X: Any, y: NDArray[Any]) -> None:
    """Refuse a value that would stop every later robust fit, whose limit is a column norm of 1e100."""
    for values in (X, y) if y.dtype.kind == "f" else (X,):
        # On a few rows one product is quicker than two reductions.
        small = type(values) is np.ndarray and values.size < 1000 and float(np.vdot(values, values)) < 1e180
        if not small and float(max(values.max(), -values.min())) > 1e90:
            raise InputError("X and y must stay below 1e90 in size, or sums of their squares overflow. Rescale them.")


def check_multiclass(estimator: Any) -> None:
    """Refuse an estimator that would fail only once a third class has arrived."""
    tags = get_tags(estimator).classifier_tags
    if tags is not None and not tags.multi_class:
        raise InputError(
            f"Only binary classification is supported. For more classes, wrap {estimator} in OneVsRestClassifier."
        )


def labels(
    y: NDArray[Any], known: NDArray[Any] | None, declared: Any, *, robust: bool = False, closed: bool = True
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The labels in the stream's own type, and its classes: as declared, or else those that have appeared.

    `closed` refuses a label that comes after the first two classes are known. `robust` says that a
    `RobustClassifier` will be fitted, whose limit on rows times classes then holds for any number of classes.
    """
    settled = known is not None and len(known) > 1
    if declared is not None and not (settled and np.array_equal(declared, known)):  # type: ignore[arg-type]
        declared = np.unique(column_or_1d(declared))
        if known is not None and class_codes(known, declared).min() < 0:
            raise InputError(f"classes={declared.tolist()} lacks one of the earlier classes {known.tolist()}.")
        known = declared
    elif not settled:
        y = read_labels(y, classes=known)
        _check_repeats(y)
        try:
            check_classification_targets(y)
        except ValueError as error:
            raise InputError(f"{error} For a quantity, use MonotoneRegressor or RobustRegressor.") from error
        known = np.unique(y) if known is None else unique_labels(known, y)

    assert known is not None
    if not settled:
        check_spellings(known)
        if robust or len(known) > _MANY_CLASSES:
            _check_scores(len(y), len(known))
    return with_classes(y, known, "Pass every label as `classes` to partial_fit." if closed else None)


def _check_scores(rows: int, classes: int) -> None:
    rows = max(rows, classes)  # a stream has at least a row for each class before it can learn them
    if classes * rows > LARGEST_SCORES:
        raise InputError(
            f"{rows:,} rows of {classes:,} classes exceed the limit of {LARGEST_SCORES:,} scores. "
            "Merge the rare classes or, if y is a quantity, use a regressor."
        )


def _check_repeats(y: NDArray[Any]) -> None:
    whole = y.dtype.kind != "f" or not np.any(y % 1)  # scikit-learn has its own words for a continuous target
    if len(y) >= _ID_ROWS and whole and (distinct := len(set(y.tolist()))) > 0.9 * len(y):
        raise InputError(
            f"y has {distinct:,} different labels in {len(y):,} rows, so it looks like an ID or a quantity. "
            "If these are classes, pass all of them as `classes` to the first call of partial_fit."
        )

"""Input checks for the estimators."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array, column_or_1d, get_tags
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import validate_data

from ..data import frames
from ..data.arrays import check_complete, check_unmasked
from ..errors import InputError

_TABLE_ADVICE = (
    "For a DataFrame with text columns or missing cells, wrap a pipeline that starts with cvxmono.TableEncoder(), "
    "such as MonotoneClassifier(make_pipeline(TableEncoder(), RobustClassifier()))."
)


def is_plain(owner: Any, X: Any) -> bool:
    """Whether X is an array of the fitted width, for an estimator that was fitted without column names."""
    fitted = vars(owner)
    return (
        type(X) is np.ndarray and X.shape[1:] == (fitted.get("n_features_in_"),) and "feature_names_in_" not in fitted
    )


def numbers(owner: Any, X: Any, reset: bool) -> Any:
    """X as finite floats, dense or CSR."""
    # scikit-learn's checks are most of the cost of a small batch, so arrays that are already right skip them.
    if not reset and is_plain(owner, X) and X.dtype == np.float64 and 0 < len(X) < 1000 and np.isfinite(X).all():
        return X
    check_complete(X, "X")
    try:
        return validate_data(owner, X, reset=reset, accept_sparse="csr", dtype=np.float64)
    except ValueError as error:
        cause = str(error).strip()
        if "convert string" in cause or "NaN" in cause:
            raise InputError(f"{cause.splitlines()[0].rstrip('.')}. {_TABLE_ADVICE}") from error
        raise InputError(cause) from error


def cells(owner: Any, X: Any, reset: bool, like: Any) -> Any:
    """X with its text and gaps left for a wrapped estimator, in the same kind of container as the rows `like`."""
    check_unmasked(X, "X")
    if frames.is_frame(X) and (reset or frames.is_frame(like)):
        if 0 in X.shape:
            raise InputError(f"X needs at least one row and one column, but has shape {X.shape}.")
        return validate_data(owner, X, reset=reset, skip_check_array=True)

    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US":
        X = np.array(X, dtype=object)  # NumPy would turn the numbers in a mixed row into text.
    documents = not sparse.issparse(X) and np.asarray(X).ndim == 1 and np.asarray(X).dtype.kind in "OUS"
    options: dict[str, Any] = {"accept_sparse": "csr", "dtype": None, "ensure_all_finite": False}
    if documents and (reset or like.ndim == 1):
        return check_array(X, ensure_2d=False, **options)
    if not reset and like.ndim == 1:
        raise InputError("X must hold one document per row, as it did in the first batch.")
    X = validate_data(owner, X, reset=reset, **options)
    if not reset and frames.is_frame(like):
        return type(like)(X, columns=like.columns).infer_objects()
    return X.astype(np.float64, copy=False) if X.dtype.kind == "f" else X


def targets(y: Any, rows: int, numeric: bool) -> NDArray[Any]:
    """y as one finite target or label per row."""
    if type(y) is np.ndarray and y.shape == (rows,) and y.dtype.kind in "biuf" and np.isfinite(y).all():
        return y.astype(np.float64, copy=False) if numeric else y
    if y is None:
        raise InputError("A monotone estimator requires y to be passed, but the target y is None.")
    y = unboxed(y)
    if hasattr(y, "isna"):
        raise InputError("Input y contains NaN, None or another missing value. Drop the rows that have no target.")
    y = column_or_1d(y, warn=True)
    if len(y) != rows:
        raise InputError(f"X and y have inconsistent numbers of samples: {rows} and {len(y)}.")
    return check_array(y, ensure_2d=False, dtype=np.float64 if numeric else None, input_name="y")


def unboxed(y: Any) -> Any:
    """y out of its pandas container, unless it has gaps: scikit-learn would turn nullable integers into floats."""
    check_complete(y, "y")
    return np.asarray(y) if hasattr(y, "isna") and not np.any(y.isna()) else y


def check_size(X: Any, y: NDArray[Any]) -> None:
    """Refuse a value that would stop every later robust fit, whose limit is a column norm of 1e100."""
    for values in (X, y) if y.dtype.kind == "f" else (X,):
        if max(values.max(), -values.min()) > 1e90:
            raise InputError("X and y must stay below 1e90 in size, or sums of their squares overflow. Rescale them.")


def check_multiclass(estimator: Any) -> None:
    """Refuse an estimator that would fail only once a third class has arrived."""
    tags = get_tags(estimator).classifier_tags
    if tags is not None and not tags.multi_class:
        raise InputError(
            f"Only binary classification is supported. For more classes, wrap {estimator} in OneVsRestClassifier."
        )


def labels(y: NDArray[Any], known: NDArray[Any] | None, declared: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """The labels in the stream's own type, and its classes: as declared, or else fixed once two have appeared."""
    settled = known is not None and len(known) > 1
    if declared is not None and not (settled and np.array_equal(declared, known)):  # type: ignore[arg-type]
        declared = np.unique(column_or_1d(declared))
        if known is not None and not (np.array_equal(declared, known) if settled else known[0] in declared):
            raise InputError(f"classes={declared.tolist()} does not match the earlier classes {known.tolist()}.")
        known = declared
    elif not settled:
        y = np.array(y.tolist()) if y.dtype == object and not isinstance(y[0], str) else y
        check_classification_targets(y)
        known = np.unique(y) if known is None else unique_labels(known, y)

    assert known is not None
    index = {label: code for code, label in enumerate(known.tolist())}
    try:
        return known[[index[label] for label in y.tolist()]], known
    except KeyError as error:
        raise InputError(
            f"y holds the unknown label {error}; the classes are {known.tolist()}. "
            "Pass every label as `classes` to the first call of partial_fit."
        ) from None

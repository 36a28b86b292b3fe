"""Data as people hold it, through `Problem` and the estimators."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import cvxmono as cm
from tests.samples import BALLS, LOSSES, REGRESSION, estimator, sample, scores

TV = BALLS[0]
OF_ERRORS = [name for name in REGRESSION if cm.Loss.named(name)().in_units(1)]
LAYOUTS = [np.asarray, sparse.csr_array]


def solved(X, y, loss, ball=TV, **settings):
    solution = cm.Problem(X, y, loss, ball, **({"l2": 0.01} | settings)).solve()
    solution.certificate.verify(X, y)
    return solution


def fitted(X, y, loss, sample_weight=None, **settings):
    model = estimator(loss, **settings).fit(X, y, sample_weight)
    model.certificate_.verify(X, y)
    return model


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("loss", OF_ERRORS)
def test_targets_in_other_units(loss, unit):
    X, y = sample(loss)
    assert_allclose(fitted(X, unit * (y + 100), loss).predict(X) / unit - 100, fitted(X, y, loss).predict(X), atol=1e-6)

    factor = unit ** (2 if loss in ("squared", "huber") else 1)
    rescaled = cm.Huber(1.35 * unit) if loss == "huber" else loss
    plain = solved(X, y, loss, l1=0.01)
    other = solved(X, unit * y, rescaled, l2=0.01 * factor / unit**2, l1=0.01 * factor / unit)
    assert other.value / factor == pytest.approx(plain.value, rel=2e-6)
    assert_allclose(other.coef / unit, plain.coef, atol=1e-3)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("loss", LOSSES)
def test_columns_in_other_units_or_far_from_zero(loss, layout):
    X, y = sample(loss)
    units = np.array([1e-6, 1e6, 1, 1e3])
    moved = layout((X + np.array([0, 0, 1e6, -1e4])) * units)
    assert_allclose(scores(fitted(moved, y, loss), moved), scores(fitted(X, y, loss), X), atol=1e-3)
    assert solved(moved, y, loss, penalty_scale=units).value == pytest.approx(solved(X, y, loss).value, rel=2e-6)
    assert solved(moved, y, loss).certificate.gap < 1e-5


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("loss", LOSSES)
def test_constant_duplicate_and_collinear_columns(loss, layout):
    X, y = sample(loss)
    padded = layout(np.column_stack([X, np.zeros(80), np.full(80, 0.1), X[:, 0], X[:, 1] - 2 * X[:, 2]]))
    unpenalised = solved(padded, y, loss, l2=0)
    assert unpenalised.value == pytest.approx(solved(X, y, loss, l2=0).value, rel=2e-6)
    assert np.abs(unpenalised.coef).max() < 100
    coef = fitted(padded, y, loss).coef_.T
    assert_allclose(coef[4:6], 0, atol=1e-6)
    assert_allclose(coef[0], coef[6], atol=1e-3)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("loss", LOSSES)
def test_more_columns_than_rows(loss, layout):
    X, y = sample(loss, rows=20, columns=60)
    assert np.abs(solved(layout(X), y, loss).coef).max() < 5
    assert np.abs(fitted(layout(X), y, loss).coef_).max() < 5


@pytest.mark.parametrize("loss", OF_ERRORS)
@pytest.mark.parametrize("value", [0.0, 0.1, -1e9])
def test_a_constant_target(loss, value):
    X, _ = sample(loss)
    assert_allclose(fitted(X, np.full(80, value), loss).predict(X), value, rtol=1e-9, atol=1e-6)


@pytest.mark.filterwarnings("ignore::cvxmono.CvxmonoWarning")
@pytest.mark.parametrize("loss", LOSSES)
def test_the_smallest_shapes(loss):
    X, y = np.array([[0.0], [1.0]]), np.array([3.0, 1.0]) / (4 if loss == "binomial" else 1)
    classes = (2,) if loss == "multinomial" else ()
    solution = solved(X, y, loss)
    assert (solution.coef.shape, np.shape(solution.intercept)) == ((1, *classes), classes)
    assert solution.certificate.weights.shape == fitted(X, y, loss).predict(X).shape == (2,)
    if loss in REGRESSION:
        assert fitted(X[1:], y[1:], loss).predict(X) == pytest.approx([y[1], y[1]], abs=1e-5)


@pytest.mark.parametrize("ball", [*BALLS, cm.TV(1)], ids=str)
@pytest.mark.parametrize("loss", ["hinge", "multinomial", "squared"])
@pytest.mark.filterwarnings("ignore::cvxmono.CvxmonoWarning")
def test_weights_are_repeats_and_weight_zero_is_absence(loss, ball):
    X, y = sample(loss, rows=40)
    weights = np.arange(40) % 4
    X[0], y[0] = 1e9, -77
    repeated = X.repeat(weights, axis=0), y.repeat(weights)
    weighted = solved(X, y, loss, ball, sample_weight=weights)
    assert weighted.value == pytest.approx(solved(*repeated, loss, ball).value, rel=2e-6)
    assert not weighted.certificate.weights[weights == 0].any()
    models = fitted(X, y, loss, weights, ball=ball), fitted(*repeated, loss, ball=ball)
    assert_allclose(*(scores(model, X[1:]) for model in models), atol=1e-6)


@pytest.mark.parametrize("weights", [np.zeros(80), -np.ones(80), np.ones(79), np.full(80, np.nan), np.ones((80, 2))])
def test_bad_weights_are_named(weights):
    for fit in solved, fitted:
        with pytest.raises(cm.InputError, match="sample_weight"):
            fit(*sample("squared"), "squared", sample_weight=weights)


@pytest.mark.parametrize(
    "hold",
    [
        lambda positive: positive,
        lambda positive: positive.astype(np.uint8),
        lambda positive: positive * 5.0 + 2,
        lambda positive: np.where(positive, "yes", "no").tolist(),
        lambda positive: pd.Series(np.where(positive, "yes", "no"), index=np.arange(80)[::-1]),
        lambda positive: pd.Series(pd.Categorical(np.where(positive, "yes", "no"), ["yes", "unused", "no"])),
        lambda positive: pd.Series(positive, dtype="boolean"),
        lambda positive: pd.Series(positive + 2**60, dtype="Int64"),
    ],
    ids=["bool", "0/1", "floats", "text list", "text series", "categorical", "nullable bool", "large ids"],
)
def test_labels_come_back_as_they_came(hold):
    X, y = sample("logistic")
    plain, model = fitted(X, y, "logistic"), fitted(X, hold(y > 0), "logistic")
    assert_array_equal(model.coef_, plain.coef_)
    assert list(map(repr, model.predict(X).tolist())) == list(
        map(repr, np.asarray(hold(plain.predict(X) > 0)).tolist())
    )
    assert_array_equal(solved(X, hold(y > 0), "logistic").coef, solved(X, y, "logistic").coef)


@pytest.mark.parametrize(
    "y",
    [
        [None, "a", "b", "a"],
        [np.nan, 0, 1, 0],
        pd.Series(["a", None, "b", "a"]),
        pd.Series([True, None, False, True], dtype="boolean"),
    ],
    ids=["None", "NaN", "series", "NA"],
)
def test_missing_labels_are_named(y):
    for fit in solved, fitted:
        with pytest.raises(ValueError, match=r"missing|NaN"):
            fit(np.eye(4), y, "logistic")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_missing_cells_are_named(value, layout):
    X, y = sample("squared")
    model = fitted(X, y, "squared")
    X[3, 1] = value
    for use in (lambda X: solved(X, y, "squared")), (lambda X: fitted(X, y, "squared")), model.predict:
        with pytest.raises(ValueError, match=r"NaN|infinity"):
            use(layout(X))


@pytest.mark.parametrize(
    "hold",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda X: X.astype(np.float32),
        lambda X: X.astype(np.int8),
        lambda X: X.astype(object),
        lambda X: X.repeat(2, axis=1)[:, ::2],
        lambda X: pd.DataFrame(X, columns=list("abcd")).astype({"a": "Int64", "b": np.float32, "c": int}),
        lambda X: sparse.csc_matrix(X.astype(np.int8)),
    ],
    ids=["list", "column-major", "float32", "int8", "object", "strided", "mixed frame", "sparse int8"],
)
@pytest.mark.parametrize("loss", ["logistic", "absolute"])
def test_any_container_gives_the_same_model(loss, hold):
    X, y = sample(loss)
    X = np.round(30 * X)
    assert_allclose(scores(fitted(hold(X), list(y), loss), hold(X)), scores(fitted(X, y, loss), X), atol=1e-6)
    assert solved(hold(X), list(y), loss).value == pytest.approx(solved(X, y, loss).value, rel=2e-6)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_table_sorted_by_label(loss):
    X, y = sample(loss)
    order = np.argsort(y)
    assert_allclose(scores(fitted(X[order], y[order], loss), X), scores(fitted(X, y, loss), X), atol=1e-6)


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("loss", ["hinge", "squared"])
def test_the_callers_arrays_are_neither_changed_nor_relied_on(loss, layout):
    original, target = sample(loss)
    X, y, weights, lower = layout(original.copy()), target.copy(), np.arange(80.0) + 1, np.full(4, -0.5)
    settings = {"bounds": (lower, None), "sample_weight": weights}
    value, model = solved(X, y, loss, **settings).value, fitted(X, y, loss, **settings)
    problem = cm.Problem(X, y, loss, TV, l2=0.01, **settings)
    assert_array_equal(X.toarray() if sparse.issparse(X) else X, original)
    assert_array_equal([y, weights], [target, np.arange(80) + 1])

    before = scores(model, original)
    (X.data if sparse.issparse(X) else X)[:] = 0
    y[:], weights[:40], lower[:] = 1, 0, 5
    assert problem.solve().value == value
    assert_array_equal(scores(model, original), before)
    model.certificate_.verify(original, target)

"""Targets and labels are read as feature columns are, in any container."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cvxmono as cm
from cvxmono.data.tables.targets import class_codes, read_labels, read_targets

CONTAINERS = {
    "list": list,
    "objects": lambda cells: np.array(cells, dtype=object),
    "pandas": pd.Series,
    "category": lambda cells: pd.Series(cells, dtype="category"),
    "nullable": lambda cells: pd.Series(cells).convert_dtypes(),
    "frame": lambda cells: pd.DataFrame({"y": cells}),
    "polars": pl.Series,
    "arrow": pa.array,
}
in_any_container = pytest.mark.parametrize("hold", CONTAINERS.values(), ids=CONTAINERS)
SPELLINGS = {
    "grouped": lambda value: f"{value:,.2f}",
    "dollars": lambda value: f"${value:.2f}",
    "comma": lambda value: f"{value:.2f}".replace(".", ","),
    "german": lambda value: f"{value:,.0f}".replace(",", "."),
}


@in_any_container
@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_targets_in_text_are_the_numbers_that_the_encoder_reads(hold, spell):
    values = np.random.default_rng(0).integers(500, 20_000, 300).astype(float)
    cells = list(map(spell, values))
    assert np.array_equal(read_targets(hold(cells)).values, values)
    assert np.array_equal(cm.TableEncoder().fit_transform(pd.DataFrame({"y": cells}))[:, 0], values)


def test_a_later_batch_follows_the_convention_of_the_first():
    first = read_targets(["1250,49", "980"])
    whole = read_targets(np.array([3, 4]), convention=first.convention)
    assert read_targets(["1.250"], convention=whole.convention).values.tolist() == [1250]
    with pytest.raises(cm.InputError, match=r"ambiguous.*reader"):
        read_targets(["1,250"])


@in_any_container
@pytest.mark.parametrize("read", [lambda *given: read_targets(*given).values, read_labels])
def test_a_missing_value_is_absent_only_at_weight_zero(hold, read):
    y = hold([None, 1, 0, None])
    assert read(y, 4, [0, 1, 1, 0]).tolist() == [1, 1, 0, 1]
    with pytest.raises(cm.InputError, match="missing value, at row 3"):
        read(y, 4, [0, 1, 1, 1])


@pytest.mark.parametrize(
    ("y", "words"),
    [
        (["1.5", "pending"], "'pending' at row 1"),
        (["1.5", "?"], "read as missing, at row 1"),
        ([1.5, np.inf], "infinity, at row 1"),
        (np.ma.array([1.0, 2.0], mask=[False, True]), "masked"),
        (np.array([1, 2], "m8[s]"), "durations"),
        (np.ones((2, 2)), "not a vector"),
        ([1.0], "2 rows but y has 1"),
    ],
)
def test_a_bad_target_is_named(y, words):
    with pytest.raises(cm.InputError, match=words):
        read_targets(y, 2)


@in_any_container
def test_spellings_of_a_whole_number_are_one_class(hold):
    assert read_labels(hold(["1.0", "0", "1", "0.0", "1,0"] * 50)).tolist() == ["1", "0", "1", "0", "1"] * 50


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.integers(-1, 3), min_size=1), st.data())
def test_a_later_batch_gets_the_known_classes_in_any_spelling(values, data):
    spellings = st.sampled_from([int, float, str, "{:.1f}".format, "{:02}".format])
    spell = data.draw(spellings)
    classes = np.array([spell(value) for value in range(-1, 4)])
    y = [data.draw(spellings)(value) for value in values]
    labels = read_labels(y, classes=classes)
    assert labels.dtype == classes.dtype
    assert labels.tolist() == list(map(spell, values))
    assert class_codes(np.array(y, dtype=object), classes).tolist() == [value + 1 for value in values]


def test_a_new_label_takes_the_type_of_the_known_ones():
    assert read_labels(["0", "2.0"], classes=np.array([0])).tolist() == [0, 2]
    assert read_labels([0.0, 2.0], classes=np.array(["0"])).tolist() == ["0", "2"]
    assert read_labels(["True", "FALSE"], classes=np.array([False, True])).dtype == bool
    assert class_codes(np.array([2.0, 0.5, 9, 0]), np.array([2, 0])).tolist() == [0, -1, -1, 1]


@pytest.mark.parametrize("y", [["3.1", "3.10"], ["yes", "Yes"], ["yes", "no", "?"], ["a", "nan"], ["a", " "]])
def test_doubtful_labels_are_refused(y):
    with pytest.raises(cm.InputError, match=r"LabelEncoder|rename"):
        read_labels(y)


@pytest.mark.parametrize("y", [["None", "Mild"], ["NA", "EU"], [".", ",", "?"], list("abcdefghijklA ?")])
def test_labels_that_only_look_like_gaps_are_kept(y):
    assert read_labels(y).tolist() == y


def test_the_robust_estimators_fit_and_score_as_on_clean_data():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(80, 2))
    prices = np.round(3000 + 1500 * X[:, 0] + 100 * rng.normal(size=80)).clip(10)
    text = list(map(SPELLINGS["german"], prices))
    model, clean = cm.RobustRegressor().fit(X, text), cm.RobustRegressor().fit(X, prices)
    assert model.score(X, text) == clean.score(X, prices)

    labels = (prices > 3000).astype(int)
    mixed = [None, *(f"{label:.{row % 2}f}" for row, label in enumerate(labels[1:]))]
    weights = np.arange(80) > 0
    model, clean = cm.RobustClassifier().fit(X, mixed, weights), cm.RobustClassifier().fit(X[1:], labels[1:])
    assert model.classes_.tolist() == ["0", "1"]
    assert np.allclose(model.coef_, clean.coef_, rtol=1e-3)
    assert model.score(X, labels, weights) == pytest.approx(clean.score(X[1:], labels[1:]))


@pytest.mark.parametrize(
    ("loss", "written", "clean"),
    [
        ("squared", ["2.500", "750", "13.000", "1.100", "4.250", "9.999"], [2500, 750, 13000, 1100, 4250, 9999]),
        ("absolute", ["1,5 €", "2 €", "7,25 €", "1 €", "3 €", None], [1.5, 2, 7.25, 1, 3, 0]),
        ("logistic", ["1", "1.0", "0", "0.0", "1", None], ["1", "1", "0", "0", "1", "0"]),
    ],
)
def test_a_problem_and_a_certificate_read_y_as_an_estimator_does(loss, written, clean):
    X, weights = np.arange(6.0)[:, None], [1, 1, 1, 1, 1, 0]
    model = (cm.RobustClassifier if loss == "logistic" else cm.RobustRegressor)(loss).fit(X, written, weights)
    model.certificate_.verify(X, written)
    model.certificate_.verify(X, clean)
    cm.Problem(X, written, loss, l2=1, sample_weight=weights).solve().certificate.verify(X, clean)

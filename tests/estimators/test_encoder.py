import pickle
import subprocess
import sys
import tracemalloc
from decimal import Decimal
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.utils import estimator_checks

import cvxmono as cm
from cvxmono.estimators import intake
from tests.writings import WRITINGS, customers

pytestmark = pytest.mark.filterwarnings("error::cvxmono.CvxmonoWarning")
VALUES = np.random.default_rng(0).gamma(2, 900, 300).round(2)


def encode(cells, later=None, **settings):
    encoder = cm.TableEncoder(**settings).fit(pd.DataFrame({"x": cells}))
    return encoder.transform(pd.DataFrame({"x": cells if later is None else later}))


def kind(cells):
    return cm.TableEncoder().fit(pd.DataFrame({"x": cells})).kinds_[0]


def wide_table(rows, values=100):
    rng = np.random.default_rng(0)
    names = np.array([f"name {number}" for number in range(values)], dtype=object)
    return pd.DataFrame({f"c{column}": rng.choice(names, rows) for column in range(10)})


@pytest.mark.parametrize("writing", WRITINGS)
def test_every_writing_of_a_table_has_the_encoding_that_scikit_learn_gives_the_clean_one(writing):
    X, _ = customers(300)
    days = {name: (X[name] - pd.Timestamp(0)) / pd.Timedelta(days=1) for name in ("joined", "seen")}
    peer = make_column_transformer(
        (SimpleImputer(strategy="median"), ["spend", "visits", "member", "joined", "seen"]), (OneHotEncoder(), ["town"])
    )
    expected = peer.fit_transform(X.assign(**days, town=X.town.fillna("")))
    written = WRITINGS[writing](X)
    for fit, later in (written, written), (X, written), (written, X):
        np.testing.assert_allclose(cm.TableEncoder().fit(fit).transform(later), expected, rtol=1e-14)
    np.testing.assert_allclose(cm.TableEncoder(sparse_output=True).fit_transform(written).toarray(), expected)


@pytest.mark.parametrize("gap", [pd.NA, None, Decimal("NaN"), "?", "", " ", "-", "n/a", "NULL", "#DIV/0!", "unknown"])
@pytest.mark.parametrize(
    "write", [float, str, "{:,.2f}".format, lambda value: f"{value:_.2f}".replace(".", ",").replace("_", ".")]
)
def test_one_gap_among_numbers_is_their_median(gap, write):
    assert encode([gap, *map(write, VALUES.tolist())]).ravel().tolist() == [np.median(VALUES), *VALUES]


def test_the_median_of_whole_numbers_need_not_be_whole():
    assert encode(pd.array([1, 2, 3, 4, None], "int64[pyarrow]"))[-1] == 2.5


@pytest.mark.parametrize(
    ("cells", "message", "settings", "last"),
    [
        ([*map(str, VALUES), "pending"], "'pending'.*kinds=", {"kinds": {"x": "number"}}, np.median(VALUES)),
        ([*map(str, range(19, 60)), "forty"], "'forty'.*kinds=", {"kinds": {"x": "number"}}, 39),
        ([*map(str, VALUES), "1O5"], "'1O5'", {"kinds": {"x": "number"}}, np.median(VALUES)),
        (["1,234", "2,500"], "'1,234'.*decimal=", {"decimal": ","}, 2.5),
        (["1,234", "2,500"], "'1,234'.*decimal=", {"decimal": "."}, 2500),
        (["01/02/1970", "03/01/1970"], "'01/02/1970'.*day_first=", {"day_first": True}, 2),
        (["01/02/1970", "03/01/1970"], "'01/02/1970'.*day_first=", {"day_first": False}, 59),
        ([*(f"1970-01-{day:02}" for day in range(1, 22)), "1970-02-30"], "'1970-02-30'", {"kinds": {"x": "date"}}, 10),
        ([f"{value} kg" for value in VALUES], "unit.* kg", None, None),
        (["13/01/2024", "01/13/2024", "01/02/2024"], "two ways.*'01/02/2024'", None, None),
        ([*map(str, VALUES[:200]), *(f"<{value}" for value in VALUES[200:])], "'<", None, None),
        ([f"{day} janvier 2024" for day in range(1, 30)], "unknown form.*janvier", None, None),
        ([f"2024-01-03 14:{minute} EST" for minute in range(10, 60)], "unknown form.*EST", None, None),
        (["1.5", "2,5", "1,234"], "two ways.*'1,234'", None, None),
        ([1.0, np.inf], "infinity", None, None),
        (["1", "-inf"], "infinity", None, None),
    ],
)
def test_an_unclear_column_is_named_with_a_cell_and_a_remedy_that_works(cells, message, settings, last):
    with pytest.raises(cm.InputError, match=f"Column 'x'.*{message}"):
        encode(cells)
    if settings:
        assert encode(cells, **settings)[-1] == last


def test_a_convention_is_kept_for_later_files():
    assert encode(["1,5", "2,25"], ["1,234", "1.000"]).ravel().tolist() == [1.234, 1000]
    assert encode(["13/01/1970", "02/01/1970"], ["01/02/1970"]).item() == 31
    assert encode(["980", *(f"{number},500" for number in range(1, 7))], ["1,234"]).item() == 1234
    assert encode(["980", *(f"{number}.500" for number in range(1, 7))])[-1] == 6500
    assert encode([str(number) for number in range(20)], ["1,234"]).item() == 1234
    assert encode(["980", "2.125"])[-1] == 2.125
    with pytest.raises(cm.InputError, match=r"two ways.*'01/13/1970'"):
        encode(["13/01/1970"], ["01/13/1970", "01/02/1970"])


@pytest.mark.parametrize(
    ("expected", "columns"),
    [
        ("category", [["01", "02"], ["12", "7", "12b"], ["1", "2", "3+"], ["F", "F"], ["yes", "no", "unknown"]]),
        ("category", [["NA", "NO", "SE"], ["+", "-"], ["1.2.10", "1.3.11"], ["36 months", "60 months"], [[1], [2, 3]]]),
        ("category", [pd.Categorical([10001, 10002]), [*map(str, VALUES), "V57", "E909", "V45.1"], [{"a": 1}, None]]),
        ("boolean", [[True, None], ["Y", "N"], ["t", "f", "?"], [0, 1], ["yes", "No"]]),
        ("number", [["10001", "10002"], ["007.5", "1"], [1, "2.5"]]),
        ("date", [["Jan 2024", "Feb 2024"], ["2024-01", "2024-02"], pd.to_timedelta([1, 2], "h"), ["9:30", "14:00"]]),
        ("date", [pd.period_range("2024-01", periods=3, freq="M")]),
        ("blank", [[None, None], ["", "?"], [pd.NaT, pd.NaT]]),
    ],
)
def test_kinds(expected, columns):
    assert [kind(cells) for cells in columns] == [expected] * len(columns)


@pytest.mark.parametrize(
    ("cells", "later"),
    [
        (["01", "02", "2A"], [1, 2]),
        (["01", "02", "2A"], [1.0, 2.0]),
        (["Oslo", "Bergen"], ["OSLO", "bergen "]),
        (pd.Categorical([True, False]), [1, 0]),
        ([True, False], ["1", "0"]),
        ([1, 0], ["yes", "FALSE"]),
        (["NA", "SE"], [None, "se"]),
        ([None, "Low"], ["None", "low"]),
    ],
)
def test_a_known_category_is_matched_however_it_is_spelled(cells, later):
    cells = pd.concat([pd.Series(cells)] * 2)
    expected = encode(cells)[:2]
    assert expected[0].any() and (expected[0] != expected[1]).any()
    np.testing.assert_array_equal(encode(cells, later), expected)


def test_a_category_is_named_by_its_commonest_spelling():
    encoder = cm.TableEncoder().fit(pd.DataFrame({"city": ["OSLO", "Oslo ", "Oslo ", "once"]}))
    assert encoder.get_feature_names_out().tolist() == ["city=Oslo"]


def test_later_text_among_numbers_is_refused_unless_they_may_be_codes():
    with pytest.raises(cm.InputError, match=r"'x' held numbers.*'12b'"):
        encode([12, 7], ["12b"])
    with pytest.warns(cm.CvxmonoWarning, match=r"'x' held numbers.*'12b'"):
        assert encode(["12", "8"], ["12b"]).item() == 10


def test_a_column_that_is_largely_unknown_is_named_unless_it_always_was():
    with pytest.warns(cm.CvxmonoWarning, match=r"'x', 50% .*'NO-03'"):
        encode(["Oslo", "Bergen"] * 100, ["NO-03", "Oslo"] * 100)
    for values, rows in product([30, 150, 1000], [50, 150, 400, 2000]):
        many = wide_table(6000, values)
        assert cm.TableEncoder().fit(many[:rows]).transform(many[2000:]).shape[0] == 4000  # with no warning
    assert not encode(["Oslo", "Bergen"] * 100, ["Bodø"]).any()


def test_no_customer_is_kept():
    ids = [f"secret{number}" for number in np.random.default_rng(0).integers(5000, size=2000)]
    X = pd.DataFrame({"id": ids, "note": ["ok"] * 200 + ids[200:]}, index=ids)
    encoder = cm.TableEncoder().fit(X)
    assert b"secret" not in pickle.dumps(encoder) and encoder.get_feature_names_out().tolist() == ["note=ok"]
    assert cm.TableEncoder().fit_transform(X[["id"]]).shape == (2000, 1)


def test_a_large_wide_encoding_is_sparse_and_takes_less_memory_than_scikit_learns():
    X, peaks, outputs = wide_table(100_000, values=20), [], []
    for encoder in cm.TableEncoder(), OneHotEncoder(categories=[sorted(set(X.c0))] * 10):
        tracemalloc.start()
        outputs.append(encoder.fit_transform(X))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert sparse.issparse(outputs[0]) and (outputs[0] != outputs[1]).nnz == 0 and peaks[0] < peaks[1]
    assert isinstance(cm.TableEncoder().fit(X[:2000]).transform(X[:5]), np.ndarray)


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([cm.RobustClassifier()], "wide"),
        ([StandardScaler(with_mean=False), LogisticRegression()], "auto"),
        (["passthrough", LogisticRegression()], "wide"),
        ([HistGradientBoostingClassifier()], False),
        ([StandardScaler(), LogisticRegression()], False),
        ([FunctionTransformer(np.tanh), LogisticRegression()], False),
        ([GridSearchCV(HistGradientBoostingClassifier(), {})], False),
    ],
)
def test_a_guarded_encoder_is_sparse_only_for_steps_that_take_it(steps, expected):
    pipeline = make_pipeline(make_pipeline(cm.TableEncoder()), *steps)
    assert intake.unfitted(pipeline)[0][0].sparse_output == expected
    assert intake.unfitted(GridSearchCV(pipeline, {})).estimator[0][0].sparse_output is False
    assert pipeline[0][0].sparse_output == "auto"


@pytest.mark.parametrize(("library", "container"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)])
def test_set_output_gives_a_named_table(library, container):
    X = customers(50)[0].set_axis(range(100, 150))
    encoder = cm.TableEncoder(sparse_output=True).set_output(transform=library)
    for table in (
        encoder.fit_transform(X),
        encoder.transform(X),
        clone(encoder).fit_transform(pa.table(X.to_dict("series"))),
    ):
        assert isinstance(table, container) and list(table.columns) == encoder.get_feature_names_out().tolist()
    assert library == "polars" or encoder.transform(X).index.equals(X.index)


@estimator_checks.parametrize_with_checks([cm.TableEncoder(), cm.TableEncoder(sparse_output=True)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
    ],
)
def test_scikit_learn_checks_of_names(check):
    getattr(estimator_checks, check)("TableEncoder", cm.TableEncoder())


@pytest.mark.parametrize(
    "setting",
    [
        {"kinds": {"y": "number"}},
        {"kinds": {"x": "text"}},
        {"kinds": ["x"]},
        {"decimal": ";"},
        {"sparse_output": "yes"},
    ],
)
def test_a_wrong_setting_is_named(setting):
    with pytest.raises(cm.InputError, match=next(iter(setting))):
        encode([1, 2], **setting)


def test_a_copy_for_recent_rows_keeps_what_earlier_rows_settled():
    earlier = cm.TableEncoder().fit(pd.DataFrame({"day": ["13/01/1970"] * 4, "door": ["12b", "7"] * 2}))
    recent = pd.DataFrame({"day": ["01/02/1970"] * 4, "door": ["12", "7"] * 2})
    encoder = intake.unfitted(cm.TableEncoder(), earlier).fit(recent)
    assert encoder.medians_ == {0: 31} and encoder.categories_ == {1: ["12", "7"]}
    assert b"12b" not in pickle.dumps(encoder)


def test_a_failed_fit_leaves_the_encoder_as_it_was():
    X = pd.DataFrame({"x": [1.0, 2.0]})
    encoder = cm.TableEncoder().fit(X)
    with pytest.raises(cm.InputError):
        encoder.fit(pd.DataFrame({"a": [1], "b": ["1,234"]}))
    assert encoder.transform(X).tolist() == [[1], [2]]


def test_an_encoder_of_the_first_release_gives_what_it_gave():
    pytest.importorskip("pandas", "3.0", reason="The pickle holds tables of pandas 3.")
    saved = pickle.loads((Path(__file__).parents[1] / "saved" / "encoder-1.pickle").read_bytes())
    for encoder in saved["encoder"], pickle.loads(pickle.dumps(saved["encoder"])):
        assert encoder.get_feature_names_out().tolist() == saved["names"].tolist()
        for table, output in zip(saved["tables"], saved["outputs"], strict=True):
            np.testing.assert_array_equal(encoder.transform(table), output)
    assert saved["unfitted"].get_params() == cm.TableEncoder(7).get_params()
    assert clone(encoder).fit(saved["tables"][0]).categories_[0] == ["Oslo"]


def test_polars_needs_neither_pandas_nor_arrow():
    script = """
import sys
from importlib.machinery import PathFinder

class Finder(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name in ("pandas", "pyarrow") else super().find_spec(name, path, target)

sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
import polars as pl
from sklearn.pipeline import make_pipeline
import cvxmono as cm

X = pl.DataFrame({"town": ["a", "b", None] * 100, "day": ["2024-01-31", "2024-02-01"] * 150, "n": range(300)})
y = X["town"].fill_null("a")
model = cm.MonotoneClassifier(make_pipeline(cm.TableEncoder(), cm.RobustClassifier())).fit(X[:250], y[:250])
later = X[250:].cast({"town": pl.Categorical, "n": pl.String}).with_columns(pl.col("day").str.to_date())
assert model.partial_fit(later, y[250:]).score(X, y) == 1
"""
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], check=True)

from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

import cvxmono as cm
from cvxmono.program.groups import crossed
from tests.oracle import REWEIGHTING, gaussian

X, y = gaussian("squared", 120, 3)
SITES = np.array(["Oslo", "Rome", "<Lima>"])[np.minimum(np.arange(120) % 8, 2)]
y = y + 3 * X[:, 0] * (SITES == "Oslo")


def test_the_certificate_shows_each_groups_loss_and_weight():
    model = cm.RobustRegressor(ball=cm.TV(1)).fit(X, y, groups=pd.Series(SITES, dtype="category"))
    table = pd.DataFrame(model.certificate_.group_table()).set_index("group")
    errors = pd.Series((model.predict(X) - y) ** 2).groupby(SITES).mean()
    assert table["loss"].to_dict() == pytest.approx(errors.to_dict())
    assert table["share"].to_dict() == pytest.approx({"Oslo": 1 / 8, "Rome": 1 / 8, "<Lima>": 3 / 4})
    assert table["weight"] @ table["loss"] == pytest.approx(errors.max(), rel=1e-5)
    plain = pd.Series((cm.RobustRegressor().fit(X, y).predict(X) - y) ** 2).groupby(SITES).mean()
    assert errors.max() < 0.6 * plain.max()
    assert "&lt;Lima&gt;" in model.certificate_._repr_html_()


@pytest.mark.parametrize("kind", REWEIGHTING)
def test_a_group_per_row_is_no_groups_and_one_group_is_the_mean(kind):
    def value(ball, groups=None):
        return cm.Problem(X, y, "absolute", ball, groups=groups).solve("native").value

    assert value(kind(0.2), np.arange(120)[::-1]) == pytest.approx(value(kind(0.2)), rel=2e-6)
    assert value(kind(0.2), np.zeros(120)) == pytest.approx(value(kind(0)), rel=2e-6)


def test_other_groups_losses_or_uneven_weights_within_a_group_do_not_verify():
    certificate = cm.Problem(X, y, ball=cm.TV(0.2), groups=SITES).solve().certificate
    certificate.verify(X, y, groups=list(SITES))
    with pytest.raises(cm.CertificateError, match="not the certified groups"):
        certificate.verify(X, y, groups=np.roll(SITES, 1))
    with pytest.raises(cm.CertificateError, match="groups' losses"):
        replace(certificate, group_losses=certificate.group_losses[::-1]).verify(X, y)
    by_rows = cm.Problem(X, y, ball=cm.TV(0.2)).solve().certificate
    with pytest.raises(cm.CertificateError, match="outside the ball"):
        replace(certificate, weights=by_rows.weights, slopes=by_rows.slopes).verify(X, y)


@pytest.mark.parametrize(
    ("groups", "ball", "message"),
    [
        (SITES[1:], cm.TV(1), "119 entries"),
        ([None, *SITES[1:]], cm.TV(1), "missing"),
        (np.append(np.nan, np.ones(119)), cm.TV(1), "missing"),
        (np.ones((120, 2, 2)), cm.TV(1), "one label per row"),
        (np.c_[np.ones(120), np.append(np.nan, np.ones(119))], cm.TV(1), "missing"),
        (SITES, cm.Wasserstein(0.1), "no groups"),
        (SITES, cm.Spread(0.1), "no groups"),
    ],
)
def test_bad_groups_are_named(groups, ball, message):
    with pytest.raises(cm.InputError, match=message):
        cm.RobustRegressor(ball=ball).fit(X, y, groups=groups)


YEARS = 2020 + np.arange(120) // 70
TWO_COLUMNS = {
    "pandas": pd.DataFrame({"site": pd.Categorical(SITES), "year": YEARS * 1.0}),
    "polars": pl.DataFrame({"site": SITES, "year": YEARS}),
    "array": np.array([SITES.astype(object), YEARS.astype(object)]).T,
    "tuples": list(zip(SITES, YEARS, strict=True)),
    "index": pd.MultiIndex.from_arrays([SITES, YEARS]),
}


@pytest.mark.parametrize("container", TWO_COLUMNS)
def test_two_columns_of_groups_are_their_crossings(container):
    groups, names = TWO_COLUMNS[container], [f"('{site}', {year})" for site, year in zip(SITES, YEARS, strict=True)]
    assert list(crossed(groups)) == names
    found, expected = (cm.Problem(X, y, ball=cm.TV(1), groups=each).solve().certificate for each in (groups, names))
    assert found.to_json() == expected.to_json()
    cm.Certificate.from_json(found.to_json()).verify(X, y, groups)

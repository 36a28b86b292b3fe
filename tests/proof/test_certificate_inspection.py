from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import cvxmono as cm
from tests.samples import BALLS, LOSSES, sample


def certify(X, y, loss="squared", ball=BALLS[0], **settings):
    return cm.Problem(X, y, loss, ball, l2=0.01, **settings).solve().certificate


def test_the_adversary_raises_the_worst_rows_and_drops_the_best():
    X, y = sample("squared", rows=100)
    y[17] += 30
    certificate = certify(X, y, ball=cm.TV(0.05))
    errors = np.abs(X @ certificate.coef + certificate.intercept - y)
    assert list(certificate.raised) == [17]
    assert 5 <= len(certificate.dropped) <= 10
    assert set(certificate.dropped) == set(np.argsort(errors)[: len(certificate.dropped)])
    assert np.all(np.diff(certificate.weights[certificate.dropped]) >= 0)


def test_radius_zero_moves_nothing():
    certificate = certify(*sample("hinge"), "hinge", cm.TV(0), sample_weight=np.arange(80))
    assert len(certificate.raised) == len(certificate.dropped) == 0
    assert "0 raised and 0 dropped" in repr(certificate)


def test_the_table_lines_up_with_the_callers_rows():
    X, y = sample("squared")
    weights = np.arange(80) % 4
    certificate = certify(X, y, sample_weight=weights)
    table = pd.DataFrame(certificate.table(X, y))
    assert_allclose(table["share"], weights / weights.sum())
    assert list(table["status"] == "absent") == list(table["loss"].isna()) == list(weights == 0)
    assert set(table.index[table["status"] == "raised"]) == set(certificate.raised)
    assert set(table.index[table["status"] == "dropped"]) == set(certificate.dropped)
    worst = (table["weight"] * table["loss"]).sum() + 0.005 * certificate.coef @ certificate.coef
    assert worst == pytest.approx(certificate.upper, rel=1e-6)
    assert list(certificate.table()) == ["share", "weight", "status"]
    with pytest.raises(cm.CertificateError):
        certificate.table(X[::-1], y[::-1])


@pytest.mark.parametrize("loss", LOSSES)
def test_displays_show_names_as_typed(loss):
    names = ["<b>age</b>", "R&D", "$ in, $ out", "a_1"]
    X, y = sample(loss)
    certificate = certify(pd.DataFrame(X, columns=names), y, loss)
    page = ElementTree.fromstring(f"<div>{certificate._repr_html_()}</div>")
    cells = ["".join(cell.itertext()) for cell in page.iter("td")]
    assert all(name in cells and name in repr(certificate) for name in names)
    assert f"{certificate.upper:.10g}" in cells
    assert page.find(".//b") is None


def test_the_display_of_a_large_certificate_stays_short():
    X, _ = sample("squared", rows=300, columns=20)
    text = repr(certify(X, np.arange(300) % 7, "multinomial", cm.KL(0.01)))
    assert len(text.splitlines()) < 45
    assert "8 more" in text
    assert "5 of 7 classes" in text


@pytest.mark.parametrize("seed", range(30))
def test_the_layout_of_the_data_does_not_matter(seed):
    X, y = sample("hinge", rows=8, columns=5, seed=seed)
    X, y[:2] = (X > 1) + 1e5, (-1, 1)
    certificate = cm.Problem(sparse.csr_array(X), y, "hinge", cm.TV(0.01), l2=1e-3).solve().certificate
    certificate.verify(X, y)
    certificate.verify(np.asfortranarray(X), y)


@pytest.mark.parametrize("field", ["lower", "upper", "slope", "coef", "intercept", "weights", "slopes", "checksum"])
@pytest.mark.parametrize("change", [lambda v: v * 1.01, lambda v: v * np.nan], ids=["scaled", "nan"])
def test_every_claim_is_verified(field, change):
    X, y = sample("squared")
    certificate = certify(X, y)
    value = getattr(certificate, field) * (0.98 if field == "upper" else 1)  # a larger upper bound is still true
    with pytest.raises(cm.CertificateError):
        replace(certificate, **{field: change(value)}).verify(X, y)

"""Each decision of Algorithm 2 gives lambda, pi and the worst-case distribution, draws them, and saves them."""

import json
import pickle
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvxmono as cm
from cvxmono.storage.files import digest

TABLE = np.array([[0.9, 1, 0.8, 0.1, 1], [0.5, 0.1, 0.6, 0.9, 0], [0, 0.2, 0.1, 1, 0.3], [0.8, 0.9, 0.7, 0.1, 0.9]])
ROWS = np.random.default_rng(0).choice(5, 400, p=[0.4, 0.3, 0.2, 0.09, 0.01])
FUNCTIONS = [losses.item for losses in TABLE]


def lagrangian(certificate, table, g, shares):
    """Line 3 of Algorithm 2, from lambda and pi alone."""
    signed = certificate.mixture @ [1, -1] @ table
    return certificate.multiplier * (certificate.radius + signed @ shares) + (g - certificate.multiplier * signed).max()


def test_screened_decisions_give_the_duals_of_solved_ones():
    screened, solved = (cm.learn_finite(TABLE, ROWS, schedule=1.15, screen=screen) for screen in (True, False))
    screened = pickle.loads(pickle.dumps(screened))
    assert {type(d.certificate) for d in screened.history[1:]} == {cm.Refusal, cm.IPMCertificate}
    assert any(d.certificate.multiplier > 0.1 for d in screened.history[1:] if d.label is None)
    for quick, exact in zip(screened.history[1:], solved.history[1:], strict=True):
        g, shares = (
            TABLE[exact.label] - TABLE[solved.hypotheses[exact.rows - 1]],
            np.bincount(ROWS[: exact.rows], minlength=5) / exact.rows,
        )
        for found in quick.certificate, exact.certificate:
            # A distribution in the ball and a dual point with the same value are both optimal.
            assert np.abs(TABLE @ (found.weights - shares)).max() <= exact.radius + 1e-9
            assert [found.weights @ g, lagrangian(found, TABLE, g, shares)] == pytest.approx(
                [exact.value] * 2, abs=1e-7
            )
            assert found.mixture.min() >= 0 and (found.mixture.sum(), found.weights.sum()) == pytest.approx((1, 1))


def test_refusals_share_their_counts():
    rng = np.random.default_rng(0)
    rows = rng.integers(2000, size=600)
    history = cm.learn_finite(rng.random((3, 2000)), rows).history[1:]
    assert len({id(d.certificate.program.earlier) for d in history}) < 15
    assert all(
        np.array_equal(d.certificate.program.counts, np.bincount(rows[: d.rows], minlength=2000)) for d in history
    )


@given(old=st.floats(0, 1), new=st.floats(0, 1), rows=st.integers(1, 3000))
def test_the_closed_form_on_an_unknown_space_solves_proposition_1(old, new, rows):
    rule = cm.IPMRule(cm.Massart(2))
    found = cm.IPMComparison(new, old, 0.0, 0.0, radius=rule.radius(rows))
    value, g = rule.bound(rows, found)[1], found.table[1] - found.table[0]
    assert found.table @ found.shares == pytest.approx([old, new])
    assert cm.LossIPM(found.table, found.radius).worst_case(g, found.shares).value == pytest.approx(value, abs=1e-6)
    assert [found.weights @ g, lagrangian(found, found.table, g, found.shares)] == pytest.approx([value] * 2)


def test_a_linear_model_gives_its_duals():
    y = np.tile([-1, 1], 200)
    hinge, bounds = cm.RobustClassifier("hinge", fit_intercept=False), cm.Bounds(1, 1, initial=[-1])
    model = cm.MonotoneClassifier(hinge, rule="ipm", bounds=bounds).fit(0.9 * y[:, None], y)
    certificate = model.history_.promotions[0].certificate
    assert certificate.multiplier == 2 and certificate.mixture.tolist() == [[0, 0.5], [0.5, 0]]


def decisions():
    known, unknown = (cm.learn_finite(table, ROWS, schedule=1.5).history for table in (TABLE, FUNCTIONS))
    return [known[-1], known.promotions[0], unknown.promotions[0]]


def check(certificate, decision):
    counts = np.bincount(ROWS[: decision.rows], minlength=5)
    if isinstance(certificate, cm.Refusal):
        certificate.verify(TABLE, TABLE[2], counts)
    elif isinstance(certificate, cm.IPMCertificate):
        certificate.verify(TABLE, TABLE[decision.label] - TABLE[0], counts)
    else:
        certificate.verify(*(cm.Losses(TABLE[h], counts, divergence=np.log(4)) for h in (decision.label, 0)))


@pytest.mark.parametrize("decision", decisions(), ids=lambda decision: type(decision.certificate).__name__)
class TestEachKind:
    def test_it_comes_back_from_its_file_and_verifies(self, decision, tmp_path):
        certificate = decision.certificate
        certificate.save(tmp_path / "duals.json")
        loaded = type(certificate).load(tmp_path / "duals.json")
        check(loaded, decision)
        assert loaded.to_json() == certificate.to_json() and "radius" in repr(loaded)
        for name in "multiplier", "mixture", "weights":
            assert np.array_equal(getattr(loaded, name), getattr(certificate, name))

    def test_a_damaged_file_is_refused(self, decision):
        kind, text = type(decision.certificate), decision.certificate.to_json()
        for damaged in text[:-20], text.replace('"radius": 0', '"radius": 1'), "[]":
            with pytest.raises(cm.CertificateError):
                kind.from_json(damaged)
        document = json.loads(text)
        name = document["format"].removeprefix("cvxmono-")
        for field in document[name].keys() - {"random"}:
            for value in "text", [[1]], {"a": 1}:
                content = document[name] | {field: value}
                with pytest.raises(cm.CertificateError):
                    kind.from_json(json.dumps(document | {name: content, "sha256": digest(content)}))

    def test_it_is_drawn(self, decision):
        certificate = decision.certificate
        ax = cm.plots.MixtureDisplay.from_decision(decision).ax_
        assert [bar.get_width() for bar in ax.patches] == pytest.approx(certificate.mixture.T.ravel())
        assert ax.get_title().startswith(f"λ = {certificate.multiplier:.3g}")
        for rows in ROWS, None:
            ax = cm.plots.WeightsDisplay.from_decision(decision, rows).ax_
            observed, worst = np.reshape([bar.get_width() for bar in ax.patches], (2, -1))
            assert worst == pytest.approx(certificate.weights)
            assert observed.sum() == pytest.approx(float(rows is not None or isinstance(certificate, cm.IPMComparison)))
        plt.close("all")


def test_a_saved_refusal_cannot_carry_false_duals():
    decision = decisions()[0]
    loaded = cm.Refusal.from_json(decision.certificate.to_json())
    with pytest.raises(cm.CertificateError):
        check(replace(loaded, program=(loaded.challenger, replace(loaded.solution, upper=-0.5))), decision)


def test_other_rules_have_no_mixture_to_draw():
    with pytest.raises(cm.InputError, match="lambda and pi"):
        cm.plots.MixtureDisplay.from_decision(cm.learn_finite(TABLE, ROWS, "pac-bayes", schedule=2).history[-1])

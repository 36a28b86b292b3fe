import pickle

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge

import cvxmono as cm

RNG = np.random.default_rng(0)
X = RNG.normal(size=(20_000, 8))
Y = X[:, 0] + RNG.normal(size=len(X))


def test_the_report_shows_the_live_duels_and_predicts_the_next_promotion():
    model = cm.MonotoneRegressor(Ridge(), start=50, shuffle=False).partial_fit(X[:300], Y[:300])
    while not (model.status().rows_needed or np.inf) < 0.2 * model.n_samples_seen_:
        rows = slice(model.n_samples_seen_, model.status().next_look)
        model.partial_fit(X[rows], Y[rows])
    before, status, promotions = pickle.dumps(model), model.status(), len(model.history_.promotions)
    assert pickle.dumps(model) == before
    assert f"{status.rows_needed:,} more rows" in status.reason and "Live duels" in repr(status)

    duel = next(duel for duel in status.duels if duel.rows_needed == status.rows_needed)
    challenger, fresh = Ridge().fit(X[: duel.trained_on], Y[: duel.trained_on]), model.rows_seen(duel.trained_on)
    lead = model.risk_(model.estimator_, *fresh) - model.risk_(challenger, *fresh)
    assert duel.gain == pytest.approx(model.risk_.scale * lead)
    assert 1 < duel.evidence < duel.threshold
    rows = slice(status.rows, status.rows + 3 * status.rows_needed)
    assert len(model.partial_fit(X[rows], Y[rows]).history_.promotions) > promotions


def test_the_report_counts_the_rows_at_the_cap():
    model = cm.MonotoneRegressor(Ridge(), cm.SquaredError(cap=1.0), start=50, shuffle=False).partial_fit(
        X[:500], Y[:500]
    )
    status = model.status()
    errors = Y[status.trained_on : 500] - model.predict(X[status.trained_on : 500])
    assert status.capped_share == np.mean(errors**2 >= 1) > 0.2
    assert "cap" in status.reason


def test_the_report_names_what_holds_the_model_back():
    assert "50 rows" in cm.MonotoneRegressor(start=50, shuffle=False).partial_fit(X[:10], Y[:10]).status().reason
    assert "retrain()" in cm.MonotoneRegressor(start=50, shuffle=False).partial_fit(X[:60], Y[:60]).status().reason
    assert (
        "150 rows has not been scored"
        in cm.MonotoneRegressor(start=50, shuffle=False).partial_fit(X[:150], Y[:150]).retrain().status().reason
    )
    constant = DummyRegressor(strategy="constant", constant=3.0)
    assert "same loss" in cm.MonotoneRegressor(constant, cm.SquaredError(50.0)).fit(X[:400], Y[:400]).status().reason
    model = (
        cm.MonotoneRegressor(Ridge(), start=50, shuffle=False)
        .partial_fit(X[:50], Y[:50])
        .set_params(estimator=constant)
    )
    status = model.partial_fit(X[50:500], Y[50:500]).status()
    assert "No challenger has a lead" in status.reason and status.rows_needed is None

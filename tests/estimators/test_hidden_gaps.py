"""Missing values that conversion would hide, and rows that would block a stream later."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_regression

import cvxmono as cm
from tests.oracle import gaussian

X, y = gaussian("squared", 200, 2)
CLASSIFY = [cm.RobustClassifier().fit, cm.MonotoneClassifier().fit, lambda X, y: cm.Problem(X, y, "multinomial")]
REGRESS = [cm.RobustRegressor().fit, cm.MonotoneRegressor().fit, cm.Problem]


@pytest.mark.parametrize("fit", CLASSIFY)
@pytest.mark.parametrize("container", [list, pd.Series])
def test_a_gap_among_text_labels_is_no_class(fit, container):
    with pytest.raises(cm.InputError, match="missing"):
        fit(X, container([np.nan, *np.where(y[1:] > 0, "yes", "no").tolist()]))


@pytest.mark.parametrize("fit", REGRESS)
@pytest.mark.parametrize("container", [pd.DataFrame, np.asarray])
def test_a_missing_time_is_no_number(fit, container):
    waits = np.arange(200).astype("timedelta64[s]")[:, None]
    fit(container(waits), y)
    waits[3] = np.timedelta64("NaT", "s")
    with pytest.raises(cm.InputError, match="NaT"):
        fit(container(waits), y)


def test_a_row_that_a_custom_risk_cannot_score_is_refused_with_its_own_batch():
    model = cm.MonotoneRegressor(risk=lambda y, predicted: abs(y - predicted) / 50).partial_fit(X[:60], y[:60])
    with pytest.raises(cm.InputError, match=r"\[0, 1\]"):
        model.partial_fit(X[60:61], [1000.0])
    assert model.partial_fit(X[61:], y[61:]).n_samples_seen_ == 199


def test_a_cap_that_hides_a_clear_gain_is_named_and_the_remedy_cures_it_in_mid_stream():
    X, y = make_regression(6000, 20, noise=1, random_state=0)
    with pytest.warns(cm.CvxmonoWarning, match=r"set_params\(risk=cvxmono.SquaredError\(\)"):
        model = cm.MonotoneRegressor(risk=cm.SquaredError(cap=9 * y.var())).fit(X[:3000], y[:3000])
    assert not model.history_.promotions and not model.history_.rescalings
    assert model.set_params(risk=cm.SquaredError()).partial_fit(X[3000:], y[3000:]).history_.promotions
    model.verify()

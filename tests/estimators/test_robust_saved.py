"""Robust estimators, certificates and paths that release 0.1.0 pickled."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import cvxmono as cm


@pytest.fixture
def saved():
    return pickle.loads((Path(__file__).parents[1] / "saved" / "robust-1.pickle").read_bytes())


@pytest.mark.parametrize("name", ["binary", "classes", "huber", "quantile"])
def test_an_estimator_predicts_verifies_and_fits_again(saved, name):
    model, X, y, predicted = saved[name].values()
    for each in model, pickle.loads(pickle.dumps(model)):
        assert each.predict(X).tolist() == each.export().predict(X).tolist() == pytest.approx(predicted)
        cm.Certificate.from_json(each.certificate_.to_json()).verify(X, y)
        assert repr(each) and repr(each.certificate_)
    upper = model.certificate_.upper
    assert model.fit(X, y, 1 + np.arange(24) % 3).certificate_.upper == pytest.approx(upper, rel=1e-2)


def test_a_path_keeps_its_solutions(saved):
    path, X, y = saved["path"].values()
    for solution in path.solutions:
        solution.certificate.verify(X, y)
    assert path.values == pytest.approx(cm.Problem(X, y, "absolute").path(path.radii).values, rel=2e-6)

"""Runs and models under the papers' rules that release 0.1.0 pickled, and what today's pickles name."""

import io
import pickle
from pathlib import Path

import numpy as np
import pytest

import cvxmono as cm

SAVED = Path(__file__).parents[1] / "saved"
RUNS = [
    "ipm",
    "empirical",
    "mixture",
    "gibbs",
    "bernstein",
    "betting",
    "template",
    "unstarted",
    "duelling",
    "functions",
]
ROWS = np.random.default_rng(0).choice(3, 3000, p=[0.6, 0.35, 0.05])

pytestmark = pytest.mark.filterwarnings("ignore:.*could not have accepted")


def load(file, name):
    return pickle.loads((SAVED / f"{file}-1.pickle").read_bytes())[name]


def stream(rows, seed):
    rng = np.random.default_rng(seed)
    y = rng.choice([-1, 1], rows)
    X = np.column_stack([y, 0.2 * rng.normal(size=rows)])
    return X / np.linalg.norm(X, axis=1, keepdims=True), y


class PublicOnly(pickle.Unpickler):
    def find_class(self, module, name):
        if module.startswith("cvxmono"):
            assert (module, name) == ("cvxmono.storage", "blank") or (module == "cvxmono" and name in cm.__all__)
        return super().find_class(module, name)


def saved_again(value):
    return PublicOnly(io.BytesIO(pickle.dumps(value))).load()


@pytest.mark.parametrize("name", RUNS)
def test_an_old_run_loads_verifies_and_goes_on(name):
    run, served = load("finite", name)
    assert np.array_equal(run.hypotheses, served)
    assert run.verify().unchecked or name == "unstarted"
    longer = saved_again(saved_again(run).extend(ROWS[len(served) - 1 :]))
    longer.verify()
    assert [d.evidence for d in longer.history[: len(run.history)]] == [d.evidence for d in run.history]
    assert longer.hypotheses[-1] == 2 if longer.hypotheses.ndim == 1 else longer.hypotheses[-1, 2] > 0.9


@pytest.mark.parametrize("name", ["ipm", "tv", "template", "regressor"])
def test_an_old_model_predicts_the_same_and_goes_on(name):
    model, predicted = load("declared", name)
    assert np.allclose(model.predict(stream(100, 0)[0]), predicted)
    decisions = len(model.history_)
    assert any("only the points that had arrived" in note for note in model.history_.verify().unchecked) == (
        name == "template"
    )
    model = saved_again(saved_again(model).partial_fit(*stream(200, 1)))
    assert len(model.history_) == decisions + 1 and model.n_samples_seen_ == 300
    assert model.history_.verify().decisions == decisions + 1


def test_an_old_model_whose_rule_missed_its_class_predicts_but_cannot_go_on():
    model, predicted = load("declared", "unchecked")
    assert np.array_equal(model.predict(stream(100, 0)[0]), predicted)
    with pytest.raises(cm.InputError):
        model.partial_fit(*stream(200, 1))

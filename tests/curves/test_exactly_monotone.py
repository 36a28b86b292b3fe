"""The wrapper's expected error never rises, by exact enumeration, and that of a broken one does."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import cvxmono as cm
from cvxmono import curves

SIZES = [2, 9, 37, 149, 597, 2389]


class Flag(ClassifierMixin, BaseEstimator):
    """Predicts its one feature, whatever it is trained on."""

    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        return self

    def predict(self, X):
        return X[:, 0].astype(int)


class NoMargin(curves.ExactlyMonotone):
    def _margin(self, size):
        return 0.0


class NoCoin(curves.ExactlyMonotone):
    def _chances(self, hits, size):
        return (hits == hits.max()) / np.sum(hits == hits.max())


def population(constant, flag):
    """The start, which predicts 0, errs only on the first point, and Flag only on the second."""
    return curves.Population([[1], [1], [0]], [1, 0, 0], [constant, flag, 1 - constant - flag])


def expected_errors(wrapper, constant, flag):
    """At each of SIZES, summed over all counts of the three points in each block."""
    errors, switched = [], 0.0
    for block in range(len(SIZES)):
        size = 4**block
        counts = np.arange(size + 1)
        if block:
            first, second = np.meshgrid(counts, counts, indexing="ij")
            chances = binom.pmf(counts, size, constant)[:, None] * binom.pmf(
                second, size - first, flag / (1 - constant)
            )
            lead = (np.maximum(second, size - second) - np.maximum(first, size - first)) / size
            # On rows of one class the challenger is a constant, which ties with the start.
            before = (size - 1) // 3
            trained = 1 - constant**before - (1 - constant) ** before
            switched += (1 - switched) * trained * chances[lead > wrapper._margin(size)].sum()
        shifts = np.array([wrapper._chances(np.array([size - wrong, wrong]), size) for wrong in counts])
        served = [binom.pmf(counts, size, error) @ shifts @ [error, 1 - error] for error in (constant, flag)]
        errors.append(np.dot([1 - switched, switched], served))
    return np.array(errors)


@pytest.mark.parametrize(
    ("constant", "flag"), [(0.3, 0.32), (0.1, 0.12), (0.45, 0.5), (0.49, 0.01), (0.02, 0.9), (0.5, 0.4)]
)
def test_the_expected_error_never_rises(constant, flag):
    errors = expected_errors(curves.ExactlyMonotone(Flag()), constant, flag)
    assert np.all(np.diff([0.5, *errors]) <= 1e-12)
    assert errors[-1] < 0.03 or flag != 0.01  # It does switch.


class Eager(curves.ExactlyMonotone):
    def _margin(self, size):
        return -1.0


class Bare(NoMargin, NoCoin):
    pass


@pytest.mark.parametrize(("broken", "errors"), [(Eager, (0.05, 0.4)), (Bare, (0.05, 0.08))])
def test_a_broken_wrapper_rises(broken, errors):
    assert np.diff(expected_errors(broken(Flag()), *errors)).max() > 1e-3


@pytest.mark.parametrize(("kind", "errors"), [(NoMargin, (0.2, 0.3)), (curves.ExactlyMonotone, (0.45, 0.07))])
def test_the_enumeration_describes_the_estimator(kind, errors):
    curve = curves.risk_curve(kind(Flag()), population(*errors), SIZES[:5], runs=250)
    assert np.all(np.abs(curve.mean - expected_errors(kind(Flag()), *errors)[:5]) < 3.5 * curve.error + 2e-3)


@pytest.mark.parametrize("chance", [0.1, 0.45])
def test_exact_curves_average_over_the_coin(chance):
    two = curves.Population([[1], [0]], [1, 0], [chance, 1 - chance])
    curve = curves.exact_risk_curve(curves.ExactlyMonotone(Flag()), two, [1, 2, 8, 9])
    first, second = expected_errors(curves.ExactlyMonotone(Flag()), chance, 0.0)[:2]
    assert curve.mean == pytest.approx([0.5, first, first, second]) and not len(curve.mean_rises)


@pytest.mark.parametrize("labels", [2, 3, 10])
def test_the_best_shift_flatters_by_at_most_one_over_root_n(labels):
    rng = np.random.default_rng(0)
    for size in 4, 64, 1024:
        flattery = rng.multinomial(size, np.full(labels, 1 / labels), 4000).max(axis=1).mean() / size - 1 / labels
        assert 0.1 < flattery * np.sqrt(size) <= 1


def test_it_learns_many_labels_in_any_chunks():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.integers(3, size=700), "b": rng.random(700)})
    y = np.array(["x", "y", "z"])[X["a"]]
    whole = curves.ExactlyMonotone(DecisionTreeClassifier(), random_state=1).fit(X, y)
    chunked = curves.ExactlyMonotone(DecisionTreeClassifier(), random_state=1)
    for part in np.split(np.arange(700), [1, 2, 3, 40, 596, 597]):
        chunked = pickle.loads(pickle.dumps(chunked.partial_fit(X.iloc[part], y[part])))
    assert whole.n_swaps_ == 1 and whole.score(X, y) == 1 and np.array_equal(chunked.predict(X), y)
    assert whole.shift_probabilities_ == pytest.approx(np.array([94, 1, 1]) / 96)


def test_a_label_outside_the_declared_classes_is_refused_and_changes_nothing():
    model = curves.ExactlyMonotone(LogisticRegression(), classes=[0, 1, 2]).fit([[0.0], [1.0]], [0, 0])
    served = model.estimator_
    with pytest.raises(cm.InputError, match="label 3"):
        model.partial_fit([[0.0]] * 9, [3] * 9)
    assert model.estimator_ is served and model.classes_.tolist() == [0, 1, 2]

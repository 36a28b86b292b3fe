import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import LinearConstraint

import cvxmono as cm
from tests.awkward import extended
from tests.oracle import LOSSES, gaussian

A = np.array([[1.0, 1, 1, 1], [1, -1, 0, 0], [0, 0, 1, -1], [0, 1, 0, 0]])
ENDS = np.array([[0.5, -np.inf, 1.5, -50], [0.5, -4, 4, 50]])


def solved(loss, ends=ENDS, matrix=A, **settings):
    constraints = LinearConstraint(matrix, *ends)
    return cm.Problem(*gaussian(loss, 90, 4), loss, cm.TV(0.03), l2=0.05, constraints=constraints, **settings).solve(
        tol=1e-10
    )


@pytest.mark.parametrize("loss", [name for name in LOSSES if name != "multinomial"])
def test_multipliers_match_finite_differences(loss):
    certificate, step = solved(loss).certificate, 1e-5 * np.eye(4)
    rates = [(solved(loss, ENDS + each).value - solved(loss, ENDS - each).value) / 2e-5 for each in step]
    assert -certificate.multipliers == pytest.approx(rates, rel=2e-3, abs=2e-5)
    assert certificate.binding.tolist() == [0, 1, 2]
    table = pd.DataFrame(certificate.constraint_table())
    assert table["value"][:3].tolist() == pytest.approx([0.5, -4, 1.5], abs=1e-7)
    assert "of which 3 bind" in repr(certificate)


def test_a_list_a_sparse_matrix_and_repeated_rows_give_the_same_optimum():
    X, y = gaussian("hinge", 90, 4)
    parts = [LinearConstraint(row, *ends) for row, ends in zip(A, ENDS.T, strict=True)]
    listed = cm.Problem(X, y, "hinge", cm.TV(0.03), l2=0.05, constraints=parts + parts[:2]).solve()
    assert listed.value == pytest.approx(solved("hinge", matrix=sparse.coo_matrix(A)).value, rel=2e-6)
    assert cm.Problem(X, y, "hinge", l2=0.05, constraints=[]).solve().certificate.multipliers is None


def test_an_estimator_constrains_coef_in_the_units_of_x_for_each_class_or_as_one_vector():
    X, y = gaussian("multinomial", 200, 3)
    X *= [1, 100, 0.01]
    each = cm.RobustClassifier(constraints=LinearConstraint([1, 100, 0], 0.2, 0.2)).fit(X, y)
    assert each.coef_ @ [1, 100, 0] == pytest.approx([0.2] * 3, abs=1e-12)
    one = cm.RobustClassifier(constraints=LinearConstraint(np.eye(9)[3], 7, 7)).fit(X, y)
    assert one.coef_.ravel()[3] == pytest.approx(7)
    one.certificate_.verify(X, y)


@pytest.mark.parametrize(
    ("rows", "ends", "settings", "conflict"),
    [
        ([[0, 0, 1], [1, -1, 0], [0, 1, 0], [1, 0, 0]], ([0, 1, 0, -5], [1, 2, 3, 0.5]), {}, [1, 2, 3]),
        ([[1, 1, 0], [0, 0, 1], [2, 2, 0]], ([1, 0, 2.001], [1, 0, 2.001]), {}, [0, 2]),
        ([[1, 0, 0], [0, 1, 1]], ([0, -np.inf], [1, -1e-4]), {"bounds": (0, None)}, [1]),
        ([[1, 1, 0], [0, 0, 1]], ([3, -1], [4, 1]), {"norm_bound": 2}, [0]),
        ([[1, 0, 0], [0, 0, 0]], ([0, 1], [1, 2]), {}, [1]),
        ([[1, 0, 0], [0, 1, 0]], ([0, 2], [1, 1]), {}, [1]),
    ],
    ids=["chain", "equalities", "bounds", "norm", "empty row", "crossed"],
)
def test_an_infeasible_set_raises_its_proof_and_names_the_conflict(rows, ends, settings, conflict):
    (X, y), constraints = gaussian("squared", 30, 3), LinearConstraint(rows, *ends)
    with pytest.raises(cm.InfeasibleError, match=", ".join(map(str, conflict))) as caught:
        cm.Problem(X * [1, 1e3, 1], y, constraints=constraints, **settings).solve()
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.constraints.tolist() == conflict
    error.verify()
    if error.multipliers.any():
        used = error.multipliers[conflict]
        support = np.maximum(used * constraints.lb[conflict], used * constraints.ub[conflict]).sum()
        assert support < 0 and (settings or error.multipliers @ constraints.A == pytest.approx(0, abs=1e-12))
        error.multipliers = 0 * error.multipliers
        with pytest.raises(cm.CertificateError):
            error.verify()
    with pytest.raises(cm.InfeasibleError):
        cm.RobustRegressor(constraints=constraints, **settings).fit(X / X.std(axis=0), y)


def test_a_point_outside_the_constraints_or_other_multipliers_do_not_verify():
    (X, y), certificate = gaussian("hinge", 90, 4), solved("hinge").certificate
    changes = {"coef": certificate.coef + 1e-9}, {"multipliers": 1.1 * certificate.multipliers}, {"multipliers": None}
    for change in changes:
        with pytest.raises(cm.CertificateError):
            replace(certificate, **change).verify(X, y)


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        (np.eye(3), "LinearConstraint"),
        (LinearConstraint(np.eye(4), 0, 1), "4 columns, but X has 3"),
        (LinearConstraint([1, np.nan, 0], 0, 1), "finite"),
        (LinearConstraint(np.eye(3), [0, np.nan, 0], 1), "Constraint 1"),
    ],
)
def test_bad_constraints_are_named(constraints, message):
    with pytest.raises(cm.InputError, match=message):
        cm.Problem(*gaussian("squared", 30, 3), constraints=constraints)


def test_a_constraint_can_stop_separable_classes_from_running_away():
    X, _ = gaussian("logistic", 50, 2)
    y = np.sign(X[:, 0])
    capped = cm.Problem(X, y, "logistic", constraints=LinearConstraint([[1, 1], [1, -1]], ub=30)).solve()
    assert capped.coef[0] + abs(capped.coef[1]) == pytest.approx(30, abs=1e-3)
    for settings in {"constraints": LinearConstraint([0, 1], ub=30)}, {"l2": 1, "penalty_scale": [0, 1]}:
        with pytest.raises(cm.NoMinimiserError):
            cm.Problem(X, y, "logistic", **settings).solve()


@pytest.mark.parametrize("chosen", [["b"], "b", [1], [False, True, False]], ids=str)
@pytest.mark.parametrize("penalty", [{"l2": 1e9}, {"l1": 1e3}, {"norm_bound": 1e-9}], ids=str)
def test_an_unpenalised_column_is_fitted_as_if_it_were_alone(penalty, chosen):
    X, y = gaussian("squared", 60, 3)
    model = cm.RobustRegressor(ball=cm.TV(0), unpenalised=chosen, **penalty).fit(
        pd.DataFrame(X, columns=list("abc")), y
    )
    assert model.coef_ == pytest.approx([0, np.polyfit(X[:, 1], y, 1)[0], 0], abs=1e-3)
    with pytest.raises(cm.InputError, match="unpenalised"):
        model.set_params(unpenalised=["z"]).fit(X, y)


@pytest.mark.filterwarnings("ignore::cvxmono.CvxmonoWarning")
@pytest.mark.parametrize("seed", [201307, 201740])
def test_constraints_that_one_column_dwarfs_are_certified(seed):
    X, y, settings = extended(seed)
    cm.Problem(X, y, **settings).solve().certificate.verify(X, y)

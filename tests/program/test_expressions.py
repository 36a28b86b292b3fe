"""Losses and balls that are written only in cvxpy."""

import json
import pickle
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import LinearConstraint
from scipy.special import xlogy
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import cvxmono as cm
from cvxmono.storage.files import digest
from tests.benchmarks.expressions import BALLS, LOSSES, mmd, outcome
from tests.oracle import gaussian

pytestmark = pytest.mark.filterwarnings("ignore::cvxmono.CvxmonoWarning")
RESTATED_LOSSES = {
    "squared": lambda z, y: cp.square(z - y),
    "absolute": lambda z, y: cp.abs(z - y),
    "huber": lambda z, y: cp.huber(z - y, 1.35) / 2,
    "quantile": lambda z, y: cp.maximum(z - y, y - z) / 2,
    "hinge": lambda z, y: cp.pos(1 - cp.multiply(y, z)),
    "squared_hinge": lambda z, y: cp.square(cp.pos(1 - cp.multiply(y, z))),
    "logistic": lambda z, y: cp.logistic(-cp.multiply(y, z)),
    "poisson": lambda z, y: 2 * (cp.exp(z) - cp.multiply(y, z) + xlogy(y, y) - y),
    "gamma": lambda z, y: 2 * (z - np.log(y) + cp.multiply(y, cp.exp(-z)) - 1),
    "binomial": lambda z, y: 2 * (cp.logistic(z) - cp.multiply(y, z) + xlogy(y, y) + xlogy(1 - y, 1 - y)),
}
RESTATED_BALLS = {
    cm.TV(0.05): cm.Ball.from_cvxpy(lambda q, p: cp.norm1(q - p) / 2, 0.05),
    cm.CVaR(0.2): cm.Ball.from_cvxpy(lambda q, p: cp.max(q / p) - 1, 0.25),
    cm.ChiSquare(0.1): cm.Ball.from_cvxpy(lambda q, p: cp.sum(cp.square(q - p) / p), 0.1),
    cm.ChiSquare(0.25): cm.Ball.from_cvxpy(lambda q, p: cp.norm((q - p) / np.sqrt(p)), 0.5),
    cm.KL(0.05): cm.Ball.from_cvxpy(lambda q, p: cp.sum(cp.rel_entr(q, p)), 0.05),
}
INSENSITIVE, HELLINGER = cm.Loss.from_cvxpy(LOSSES["insensitive"]), cm.Ball.from_cvxpy(BALLS["Hellinger"], 0.01)
PARTS = {
    "plain": {},
    "lasso": {"l1": 0.02, "column_groups": [0, 0, 1], "sample_weight": np.arange(60) % 3},
    "limits": {"bounds": (-0.3, None), "constraints": LinearConstraint([1, 1, 1], 0.2, 0.2), "fit_intercept": False},
    "groups": {"l2": 0.01, "groups": np.arange(60) % 7, "offset": np.linspace(-1, 1, 60)},
}


def same_optimum(X, y, restated, built_in, **settings):
    found, expected = (cm.Problem(X, y, *parts, **settings).solve().certificate for parts in (restated, built_in))
    found.verify(sparse.csr_array(X), y)
    assert found.lower <= expected.upper * (1 + 1e-12) and expected.lower <= found.upper * (1 + 1e-12)
    return found, expected


@pytest.mark.parametrize("name", RESTATED_LOSSES)
def test_a_restated_loss_gives_the_built_in_optimum(name):
    (X, y), loss, built_in = gaussian(name, 60, 3), cm.Loss.from_cvxpy(RESTATED_LOSSES[name]), cm.Loss.named(name)()
    assert (loss.task, loss.link) == (built_in.task, built_in.link)
    for settings in PARTS.values():
        same_optimum(X, y, (loss, cm.TV(0.05)), (name, cm.TV(0.05)), **settings)


@pytest.mark.parametrize("ball", RESTATED_BALLS, ids=str)
def test_a_restated_ball_gives_the_built_in_optimum(ball):
    for loss, settings in zip(["huber", "hinge", "multinomial", "poisson"], PARTS.values(), strict=True):
        same_optimum(*gaussian(loss, 60, 3), (loss, RESTATED_BALLS[ball]), (loss, ball), **settings)
    values, weights = np.random.default_rng(0).lognormal(size=(2, 30))
    found, expected = (each.worst_case(values, weights) for each in (RESTATED_BALLS[ball], ball))
    assert expected.value * (1 - 1e-14) <= found.value <= expected.value * (1 + 2e-7)
    assert found.weights == pytest.approx(expected.weights, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "ball"), [("hinge", cm.Wasserstein(0.05, 2, 1)), ("huber", cm.Wasserstein(0.1, 1, 2))]
)
def test_a_restated_loss_takes_a_wasserstein_ball(name, ball):
    same_optimum(*gaussian(name, 60, 3), (cm.Loss.from_cvxpy(RESTATED_LOSSES[name]), ball), (name, ball))


@pytest.mark.parametrize("unit", [1e-6, 1e7])
@pytest.mark.parametrize("name", ["squared", "absolute", "quantile", "huber"])
def test_a_loss_of_errors_takes_targets_in_any_unit(name, unit):
    X, y = gaussian(name, 60, 3)
    same_optimum(X, (y + 1e4) * unit, (cm.Loss.from_cvxpy(RESTATED_LOSSES[name]), cm.KL(0.1)), (name, cm.KL(0.1)))


@pytest.mark.parametrize("name", [*LOSSES, *BALLS])
def test_a_slice_of_the_seeded_programs_is_certified(name):
    assert outcome(name, 1)[0] == "certified"


@given(name=st.sampled_from(list(RESTATED_LOSSES)), seed=st.integers(0, 1000), size=st.sampled_from([1e-9, 1, 30]))
def test_the_bound_on_the_conjugate_is_true_and_tight(name, seed, size):
    loss, built_in = cm.Loss.from_cvxpy(RESTATED_LOSSES[name]), cm.Loss.named(name)()
    y = gaussian(name, 20, 2, seed)[1]
    slopes = loss.clip(size * np.random.default_rng(seed).normal(size=20) * (np.arange(20) > 0), y)
    slopes = built_in.clip(slopes, y)
    excess = loss.conjugate(slopes, y) - built_in.conjugate(slopes, y)
    proved = np.isfinite(excess)
    assert excess.min() >= -1e-12 * max(size, 1) ** 2 and excess[proved].max() <= 1e-9 * max(size, 1) ** 2
    assert proved.all() or name in ("poisson", "gamma")  # whose slopes may end where the sup is not reached


@given(ball=st.sampled_from(list(RESTATED_BALLS)), seed=st.integers(0, 1000), noise=st.integers(-12, 12))
def test_no_duals_of_a_ball_bound_its_worst_case_too_low(ball, seed, noise):
    X, y = gaussian("absolute", 12, 1, seed % 3)
    honest = cm.Problem(X, y, "absolute", RESTATED_BALLS[ball]).solve().certificate
    rng, problem = np.random.default_rng(seed), cm.Problem(X, y, "absolute", RESTATED_BALLS[ball])
    duals = honest.ball_duals * (1 + 10.0**noise * rng.normal(size=len(honest.ball_duals)) * (rng.random() < 0.8))
    duals *= rng.choice([1, 0.9, 0])
    losses = np.abs(X @ honest.coef + honest.intercept - y)
    bound = problem.objective.ball_on(problem.rows).given(honest.weights, duals).reply(losses, honest.shares).value
    assert bound >= ball.worst_case(losses).value * (1 - 1e-12)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda z, y: cp.sqrt(cp.abs(z - y)), "not convex .* applies .* to convex arguments"),
        (lambda z, y: -cp.square(z - y), "is concave"),
        (lambda z, y: cp.minimum(cp.square(z - y), 1), "minimum"),
        (lambda z, y: cp.sum_squares(z - y), "one entry for each row"),
        (lambda z, y: cp.abs(cp.cumsum(z - y)), "mixes rows"),
        (lambda z, y: cp.abs(z - y / y.std()), "mixes rows"),
        (lambda z, y: cp.multiply(np.ones(50), cp.abs(z - y)), "any one length"),
        (lambda z, y: cp.abs(z - y + cp.Variable()), "no other cvxpy variable"),
        (lambda z, y: np.abs(y), "cvxpy expression"),
        (lambda z, y: np.abs(z - y), "could not be stated"),
        ("squared", "takes a function"),
    ],
)
def test_a_bad_loss_is_refused_at_once(function, message):
    with pytest.raises(cm.InputError, match=message):
        cm.Loss.from_cvxpy(function)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda q, p: np.sqrt(p) @ cp.sqrt(q) - 1, "is concave"),
        (lambda q, p: cp.sum(cp.square(cp.sqrt(q) - np.sqrt(p))), "not convex"),
        (lambda q, p, X: cp.sqrt(cp.sum_squares(X.T @ (q - p))), "not convex"),
        (lambda q, p: cp.abs(q - p), "one number"),
        (lambda q, p: cp.max(q / p), "0 at q = p"),
        (lambda q: cp.norm(q), "takes q and p"),
    ],
)
def test_a_bad_ball_is_refused_at_once(function, message):
    with pytest.raises(cm.InputError, match=message):
        cm.Ball.from_cvxpy(function, 0.1)


def test_what_only_the_rows_can_show_is_refused_before_a_solve():
    X, y = gaussian("squared", 30, 2)
    for loss, ball, settings, message in [
        (cm.Loss.from_cvxpy(lambda z, y: cp.multiply(y, cp.exp(-z)) + z), cm.TV(0), {}, "not convex"),
        (cm.Loss.from_cvxpy(lambda z, y: cp.kl_div(y, z)), cm.TV(0), {}, "not finite for the target"),
        ("squared", cm.Ball.from_cvxpy(lambda q, p: -cp.norm(X.T @ (q - p)), 1), {}, "concave"),
        ("squared", cm.Ball.from_cvxpy(lambda q, p: cp.norm(X[1:].T @ (q - p)), 1), {}, "q, p, X"),
        ("squared", cm.Ball.from_cvxpy(mmd, 1), {"groups": y > 0}, "no groups"),
    ]:
        with pytest.raises(cm.InputError, match=message):
            cm.Problem(X, y, loss, ball, **settings)
    with pytest.raises(cm.InputError, match="through cvxpy"):
        cm.Problem(X, y, INSENSITIVE).solve("native")


def test_a_saved_certificate_is_checked_again_given_the_expressions(tmp_path):
    (X, y), ball = gaussian("squared", 50, 3), cm.Ball.from_cvxpy(mmd, 1e-3)
    certificate = cm.Problem(X, y, INSENSITIVE, ball, l2=0.01).solve().certificate
    certificate.save(path := tmp_path / "proof.json")
    loaded = cm.Certificate.load(path)
    assert repr(loaded) == repr(certificate) and "abs(z - y)" in repr(loaded)
    loaded.verify(sparse.csr_array(X), y, loss=cm.Loss.from_cvxpy(lambda z, y: cp.pos(cp.abs(y - z) - 0.5)), ball=ball)
    cm.Certificate.load(path, loss=INSENSITIVE, ball=ball).verify(X, y)
    pickle.loads(pickle.dumps(certificate)).verify(X, y)
    # As if another cvxpy had laid the cones out in another way.
    replace(certificate, ball_duals=certificate.ball_duals[:0:-1]).verify(X, y)

    others = [cm.Loss.from_cvxpy(lambda z, y, width=width: cp.pos(cp.abs(z - y) - width)) for width in (0.49, 0.51)]
    for loss, other, message in [
        (None, ball, "holds no code"),
        (INSENSITIVE, None, "holds no code"),
        (others[0], ball, "upper bound"),
        (others[1], ball, "lower bound"),
        ("absolute", ball, "is for Loss.from_cvxpy"),
        (INSENSITIVE, replace(ball, radius=0.1), "is for Ball.from_cvxpy"),
        (INSENSITIVE, cm.Ball.from_cvxpy(lambda q, p, X: mmd(q, p, X) / 2, 1e-3), "upper bound"),
    ]:
        with pytest.raises(cm.CertificateError, match=message):
            loaded.verify(X, y, loss=loss, ball=other)

    document = json.loads(path.read_text())
    content = document["certificate"]
    content["loss"]["expression"] = code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    assert document["version"] == 3
    assert code in repr(cm.Certificate.from_json(json.dumps(document | {"sha256": digest(content)})))
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", LOSSES)
def test_a_default_estimator_takes_the_loss_and_can_be_saved(name):
    loss = cm.Loss.from_cvxpy(LOSSES[name])
    X, y = gaussian("hinge" if loss.task == "binary" else "squared", 150, 3)
    y = np.where(y > 0, "yes", "no") if loss.task == "binary" else y
    model = clone((cm.RobustClassifier if loss.task == "binary" else cm.RobustRegressor)(loss)).fit(X, y)
    saved = pickle.loads(pickle.dumps(model))
    saved.certificate_.verify(X, y)
    plain = type(model)().fit(X, y)
    assert np.corrcoef(saved.coef_.ravel(), plain.coef_.ravel())[0, 1] > 0.9 and np.abs(saved.coef_).max() > 0.2


def test_a_ball_of_the_features_is_cross_validated_and_each_fold_has_its_own():
    (X, y), seen = gaussian("squared", 60, 2), set()

    def watched(q, p, X):
        seen.add(len(X))
        return mmd(q, p, X)

    model = cm.RobustRegressor(INSENSITIVE, cm.Ball.from_cvxpy(watched, 0.1))
    search = GridSearchCV(model, {"ball__radius": [0, 1e-3, 1e-2]}, cv=3, error_score="raise").fit(X, y)
    assert len(set(search.cv_results_["mean_test_score"])) == 3 and seen >= {40, 60}
    search.best_estimator_.certificate_.verify(X, y)


def test_paths_and_evaluate_agree_with_single_solves():
    X, y = gaussian("squared", 50, 3)
    problem = cm.Problem(X, y, INSENSITIVE, HELLINGER, l1=0.01)
    solution, path = problem.solve(), problem.path([0, 0.0099, 0.0101])
    assert path.values[0] == pytest.approx(cm.Problem(X, y, INSENSITIVE, l1=0.01).solve().value, rel=2e-6)
    assert solution.certificate.slope == pytest.approx(np.diff(path.values)[1] / 2e-4, rel=1e-2)
    assert problem.evaluate(solution.coef, solution.intercept).value == pytest.approx(solution.value, rel=1e-6)
    assert problem.to_cvxpy().problem.solve("CLARABEL") == pytest.approx(solution.value, rel=1e-5)
    lasso = problem.path(l1=4)
    assert np.abs(lasso.coefs[0]).max() < 1e-5 and lasso.coefs[-1].all()
    assert not cm.Problem(X, y, INSENSITIVE, HELLINGER, l1=2 * lasso.l1s[0]).solve().coef.any()


@pytest.mark.parametrize("name", ["hinge", "logistic", "huber"])
@pytest.mark.parametrize("rule", ["ipm", "tv"])
def test_the_papers_rules_decide_as_for_the_built_in_loss(rule, name):
    X, y = gaussian(name, 300, 2)
    X, y = X / np.linalg.norm(X, axis=1).max(), np.clip(y, -1, 1)
    kind, base = (
        (cm.MonotoneRegressor, cm.RobustRegressor) if name == "huber" else (cm.MonotoneClassifier, cm.RobustClassifier)
    )
    models = [
        kind(base(loss), rule=rule, bounds=cm.Bounds(1, 2, 1), start=100, growth=1.7).fit(X, y)
        for loss in (cm.Loss.from_cvxpy(RESTATED_LOSSES[name]), name)
    ]
    found, expected = ([decision.evidence for decision in model.history_[1:]] for model in models)
    assert len(found) > 1 and found == pytest.approx(expected, rel=1e-3, abs=1e-4)
    pickle.loads(pickle.dumps(models[0])).history_.verify()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda z, y: cp.multiply(1 + np.abs(y), cp.abs(z - y)), "z - y alone"),
        (lambda z, y: cp.abs(z - y) - 1, "never negative"),
        (lambda z, y: -cp.log(1 - cp.square(z - y)), "finite within"),
    ],
)
def test_the_papers_rules_refuse_a_loss_that_their_proof_does_not_cover(function, message):
    model = cm.MonotoneRegressor(
        cm.RobustRegressor(cm.Loss.from_cvxpy(function)), rule="ipm", bounds=cm.Bounds(9, 2, 9)
    )
    with pytest.raises(cm.InputError, match=message):
        model.fit(*gaussian("squared", 50, 2))


@pytest.mark.parametrize("propose", ["best", "mixture"])
@pytest.mark.parametrize("ball", [cm.TV(0.05), cm.KL(0.05), cm.ChiSquare(0.1)], ids=str)
def test_the_papers_template_takes_a_restated_ball(ball, propose):
    table, sample = [[1, 0.9, 0.97], [0, 0.5, 0.3], [0.2, 0.13, 0.9]], [0, 1, 1, 0, 2] * 6
    runs = [
        cm.learn_finite(
            table, sample, rule=cm.TemplateRule(lambda r, b=each: replace(b, radius=r), 0.05, 0.01), propose=propose
        )
        for each in (RESTATED_BALLS[ball], ball)
    ]
    runs[0].verify()
    found, expected = ([decision.evidence or 0 for decision in run.history] for run in runs)
    assert runs[0].history.promotions and found == pytest.approx(expected, abs=1e-4)


def test_a_kernel_matrix_may_stand_in_a_quadratic_form():
    X, y = gaussian("squared", 60, 1)
    kernel = np.exp(-((X - X.T) ** 2) / 2)
    balls = [cm.Ball.from_cvxpy(each, 1e-3) for each in (lambda q, p: cp.quad_form(q - p, cp.psd_wrap(kernel)), mmd)]
    found, expected = (cm.Problem(X, y, "huber", ball).solve().value for ball in balls)
    assert found == pytest.approx(expected, rel=1e-5)
    indefinite = cm.Ball.from_cvxpy(lambda q, p: cp.quad_form(q - p, cp.psd_wrap(kernel - np.eye(60) / 9)), 1e-3)
    with pytest.raises(cm.InputError, match="not convex"):
        cm.Problem(X, y, "huber", indefinite).solve()


def test_a_failed_solve_does_not_call_a_positive_loss_negative():
    loss = cm.Loss.from_cvxpy(lambda z, y: cp.inv_pos(2 + cp.multiply(y, z)))
    with pytest.raises(cm.SolverError, match="max_iter"):
        cm.Problem(*gaussian("hinge", 40, 2), loss, l2=0.01).solve("CLARABEL", max_iter=1)


def test_a_likelihood_gets_the_default_penalty_of_its_deviance():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 4))
    y = rng.binomial(5, 1 / (1 + np.exp(-X @ [0.4, 0.3, 0, -0.2]))) / 5
    likelihood = cm.Loss.from_cvxpy(lambda z, y: cp.logistic(z) - cp.multiply(y, z))
    found, expected = (cm.RobustRegressor(loss).fit(X, y).coef_ for loss in (likelihood, "binomial"))
    assert np.abs(found - expected).max() < 0.04


def test_a_parameter_is_refused_since_its_value_could_change():
    width = cp.Parameter(value=0.1, nonneg=True)
    with pytest.raises(cm.InputError, match="Parameter"):
        cm.Loss.from_cvxpy(lambda z, y: cp.pos(cp.abs(z - y) - width))
    with pytest.raises(cm.InputError, match="Parameter"):
        cm.Ball.from_cvxpy(lambda q, p: width * cp.norm1(q - p), 0.1)


@pytest.mark.parametrize("radius", [0.003, 0.05])
def test_a_ball_is_certified_under_weights_of_six_orders_of_magnitude(radius):
    rng = np.random.default_rng(1)
    X, weights = rng.normal(size=(100, 3)), 10 ** rng.uniform(-3, 3, 100)
    y = X[:, 0] + rng.normal(size=100)
    written = cm.Ball.from_cvxpy(lambda q, p: cp.sum(cp.square(q - p) / p), radius)
    found, expected = (
        cm.Problem(X, y, ball=ball, sample_weight=weights).solve() for ball in (written, cm.ChiSquare(radius))
    )
    assert found.value == pytest.approx(expected.value, rel=2e-6)
    neyman = cm.Ball.from_cvxpy(lambda q, p: p**2 @ cp.inv_pos(q) - 1, radius)
    cm.Problem(X, y, ball=neyman, sample_weight=weights).solve().certificate.verify(X, y)


@pytest.mark.parametrize("shares", [[1, 1e-100, 1e-100], [0.75, 0.25, 1e-100], [0.5, 1e-100, 0.5]])
def test_a_worst_case_is_exact_beside_minute_shares(shares):
    values, ball = [0.1, 0.7, 0.4], cm.TV(0.05)
    found = RESTATED_BALLS[ball].worst_case(values, shares)
    assert found.value == pytest.approx(ball.worst_case(values, shares).value, abs=1e-9)


def test_misuse_gets_an_error_with_its_remedy():
    X, y = gaussian("squared", 30, 2)
    with pytest.raises(cm.InputError, match=r"Loss\.from_cvxpy"):
        cm.RobustRegressor(lambda z, y: cp.abs(z - y)).fit(X, y)
    with pytest.raises(cm.InputError, match=r"Ball\.from_cvxpy"):
        cm.RobustRegressor(ball=lambda q, p: cp.norm1(q - p)).fit(X, y)
    with pytest.raises(cm.InputError, match="NumPy function"):
        cm.Problem(X, y, ball=cm.Ball.from_cvxpy(lambda q, p: np.abs(q - p).sum(), 0.1))
    wide = sparse.eye_array(20_001, format="csr")
    with pytest.raises(cm.InputError, match=r"past the limits.*sample of the rows"):
        cm.Problem(wide, np.arange(20_001), cm.Loss.from_cvxpy(lambda z, y: cp.abs(z - y)), l2=1).solve()


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_a_lasso_under_a_ball_in_cvxpy_drops_the_same_columns(seed, grouped):
    X, y = gaussian("squared", 120, 8, seed)
    settings = {"groups": np.arange(120) // 2 if grouped else None}
    expected = cm.Problem(X, y, "absolute", cm.ChiSquare(0.05), **settings).path(l1=4)
    ball = cm.Ball.from_cvxpy(lambda q, p: cp.sum(cp.square(q - p) / p), 0.05)
    found = cm.Problem(X, y, "absolute", ball, **settings).path(l1=expected.l1s)
    assert np.array_equal(found.coefs != 0, expected.coefs != 0)

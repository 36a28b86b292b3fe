"""Whatever is done to a certificate or its file, what verifies is true."""

import json
import stat
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import LinearConstraint

import cvxmono as cm
from cvxmono.storage.files import digest
from tests.samples import sample

JUNK = [
    None,
    True,
    False,
    "",
    "text",
    "inf",
    "-inf",
    "nan",
    10**400,
    -1,
    0,
    1e308,
    -1e308,
    1e-320,
    [],
    {},
    [[]],
    [None],
]
PROGRAMS = [
    ("hinge", cm.TV(0.05), {"l2": 0.01}),
    ("squared", cm.KL(0.05), {"l1": 0.02, "sample_weight": np.arange(24) % 3}),
    ("multinomial", cm.CVaR(0.2), {"l2": 0.01, "bounds": (-1, None), "norm_bound": 3}),
    ("quantile", cm.ChiSquare(0.1), {}),
    (
        "absolute",
        cm.TV(0.3),
        {"groups": np.arange(24) % 4, "constraints": LinearConstraint([[1, 1, 0], [0, 1, 1]], [2, 0], [2, 9])},
    ),
    ("logistic", cm.Wasserstein(0.05, np.inf, 0.5), {"l2": 0.01, "penalty_scale": [0, 1, 1]}),
    ("squared", cm.Wasserstein(0.1, scale=[1, 2, 3]), {}),
    ("poisson", cm.TV(0.05), {"offset": np.arange(24) / 20, "l1": 0.05, "column_groups": [0, 1, 0]}),
]


def certified(loss, ball, settings):
    X, y = sample(loss, rows=24, columns=3)
    X = pd.DataFrame(X, columns=["a", "b", "c"])
    return X, y, cm.Problem(X, y, loss, ball, **settings).solve().certificate


def edited(node, rng):
    """The same JSON with one random edit, somewhere inside."""
    if isinstance(node, dict | list) and node and rng.random() < 0.85:
        node = node.copy()
        key = list(node)[rng.integers(len(node))] if isinstance(node, dict) else rng.integers(len(node))
        if rng.random() < 0.05:
            del node[key]
        else:
            node[key] = edited(node[key], rng)
        return node
    if isinstance(node, float) and rng.random() < 0.7:
        return node + (node or 1) * rng.choice([-1, 1]) * 10 ** rng.uniform(-12, 3)
    if isinstance(node, list) and rng.random() < 0.5:
        return [node[::-1], node * 2, [node], node[1:]][rng.integers(4)]
    names = [*cm.Loss.registry, *cm.Ball.registry]
    return str(rng.choice(names)) if node in names else JUNK[rng.integers(len(JUNK))]


def optimum(X, y, certificate):
    """That of whichever program the certificate now speaks of."""
    objective, penalty = certificate.objective, certificate.objective.penalty
    settings = {name: getattr(penalty, name) for name in ("l2", "l1", "norm_bound")}
    settings |= {"bounds": (penalty.lower, penalty.upper), "penalty_scale": penalty.scale.reshape(3, -1)[:, 0]}
    settings |= {"fit_intercept": objective.fit_intercept, "sample_weight": certificate.sample_weight}
    if linear := penalty.constraints:
        settings["constraints"] = LinearConstraint(linear.matrix, linear.lower, linear.upper)
    settings |= {"offset": certificate.offset, "column_groups": penalty.column_groups}
    settings["groups"] = objective.groups and objective.groups.codes
    try:
        return cm.Problem(X, y, objective.loss, objective.ball, **settings).solve("native", 1e-9).certificate
    except cm.SolverError as error:
        return error.best


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: f"{program[0]}-{program[1].name}")
def test_an_edited_file_with_a_mended_digest_is_refused_or_still_true(program):
    X, y, honest = certified(*program)
    document, rng, accepted = json.loads(honest.to_json()), np.random.default_rng(0), 0
    for _ in range(400):
        content = edited(document["certificate"], rng)
        text = json.dumps(document | {"certificate": content, "sha256": digest(content)})
        try:
            with warnings.catch_warnings(action="error"):
                (certificate := cm.Certificate.from_json(text)).verify(X, y)
        except cm.CertificateError:
            continue
        accepted += 1
        assert repr(certificate) and certificate.feature_names in (None, ("a", "b", "c"))
        if best := optimum(X, y, certificate):
            assert certificate.lower <= best.upper * (1 + 2e-7) and certificate.upper >= best.lower * (1 - 2e-7)
    assert 5 < accepted < 150


@pytest.mark.parametrize(
    "change",
    [{"feature_names": ("c", "b", "a")}, {"feature_names": ("a",)}, {"residual": -1.0}, {"residual": 0.5}],
    ids=str,
)
def test_names_and_the_residual_are_checked(change):
    X, y, certificate = certified(*PROGRAMS[0])
    with pytest.raises(cm.CertificateError, match=r"Column 0|feature_names|residual"):
        replace(certificate, **change).verify(X, y)


def test_bounds_may_be_rounded_outwards_but_not_inwards():
    X, y, certificate = certified(*PROGRAMS[0])
    down, up = np.floor(certificate.lower * 1000) / 1000, np.ceil(certificate.upper * 1000) / 1000
    for lower, upper in (down, up), (-np.inf, np.inf):
        cm.Certificate.from_json(replace(certificate, lower=lower, upper=upper).to_json()).verify(X, y)
    for bound in down, up:
        with pytest.raises(cm.CertificateError, match="bound is stated"):
            replace(certificate, lower=bound, upper=bound).verify(X, y)


def test_a_poor_point_buys_the_lower_bound_no_allowance():
    X, y, honest = certified("absolute", cm.TV(0), {"l2": 0.01})
    poor = replace(honest, coef=honest.coef * 1e6, upper=np.inf)
    poor = replace(poor, slope=np.ptp(np.abs(X @ poor.coef + poor.intercept - y)))
    poor.verify(X, y)
    with pytest.raises(cm.CertificateError, match="lower bound"):
        replace(poor, lower=1.001 * honest.upper).verify(X, y)


def test_a_saved_file_keeps_its_mode_and_a_new_one_is_private(tmp_path):
    certificate, path = certified(*PROGRAMS[0])[2], tmp_path / "proof.json"
    for mode in 0o600, 0o640:
        certificate.save(path)
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        path.chmod(mode)
    certificate.save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_cvxpy_solves_on_two_threads_never_touch_the_warning_filters():
    X, y = sample("logistic")
    problem = cm.Problem(X, y, "logistic", cm.TV(0.05), l2=0.01)
    problem.solve("CLARABEL")
    filters, before = warnings.filters, list(warnings.filters)
    with ThreadPoolExecutor(2) as pool:
        assert {solution.solver for solution in pool.map(problem.solve, ["CLARABEL"] * 20)} == {"CLARABEL"}
    assert warnings.filters is filters and filters == before

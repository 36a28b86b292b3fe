"""Search for answers that pass the judge's allowances with false bounds, at scales from 1e-16 to 1e16.

    python -m tests.benchmarks.forgeries [--first SEED] [--count N] [--write]

A tame program is solved, and then put in wild units by powers of two, which leaves its optimum known. The search starts
from the answers of easier and harder programs, whose bounds would be false. It keeps each edit that makes the judge's
bounds no less false, and its edits aim at each allowance. The best forgery then goes to `verify` with a false claim.
"""

import argparse
import warnings
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import LinearConstraint

import cvxmono as cm
from cvxmono.proof.audit import checksum, group_losses
from cvxmono.proof.judge import judge
from tests.benchmarks.publish import publish
from tests.oracle import LOSSES, targets

FALSE = 1e-6  # of the optimum
EDITS = 40  # for each start
# On four columns, of which the last two are idle or repeat one another. Some hold w0 only through those.
CONSTRAINTS = [
    [[1, 0, 1, -1], [0, 0, 1, -1]],
    [[1, -1, 0, 0], [1, -1, 0, 0]],
    [[1, 0, -1, 0], [0, 0, 1, -1], [0, 0, 2, -2]],
    [[1, 1, 1, 1]],
    [[0, 1, 1, 1], [1, 0, 1, 1], [1, -1, 0, 0]],
]


@dataclass
class Case:
    """A program in tame units, and the powers of two that make it wild."""

    X: np.ndarray
    y: np.ndarray
    settings: dict
    columns: np.ndarray
    targets: float
    faces: float

    @property
    def units(self):
        """By how much the scores grow, and the objective."""
        loss = self.settings["loss"]
        if hasattr(loss, "power"):
            return 1.0, self.targets ** (2 - loss.power)
        return self.targets, loss.in_units(self.targets)[1] if loss.in_units(1.0) else 1.0

    def wild(self, settings):
        """X, y and the `Problem` with these tame settings, in the wild units."""
        (unit, factor), settings = self.units, dict(settings)
        stretch = self.columns / unit
        if isinstance(settings["loss"], cm.Huber):
            settings["loss"] = cm.Huber(settings["loss"].threshold * unit)
        if isinstance(ball := settings["ball"], cm.Wasserstein):
            settings["ball"] = replace(ball, scale=self.columns, label_cost=ball.label_cost / unit)
        settings |= {name: settings[name] * factor for name in ("l1", "l2") if name in settings}
        settings["penalty_scale"] = settings.get("penalty_scale", 1) * stretch
        if "bounds" in settings:
            settings["bounds"] = tuple(end / stretch for end in settings["bounds"])
        if "offset" in settings:
            settings["offset"] = settings["offset"] * unit
        if linear := settings.get("constraints"):
            settings["constraints"] = LinearConstraint(linear.A * stretch * self.faces, linear.lb, linear.ub)
        X, y = self.X * self.columns, self.y if self.targets == 1 else self.y * self.targets
        return X, y, cm.Problem(X, y, **settings)

    def converted(self, tame):
        """A tame program's answer in the wild units."""
        unit, factor = self.units
        stretch = (self.columns / unit).reshape(-1, *[1] * (tame.coef.ndim - 1))
        level = np.log(self.targets) if hasattr(self.settings["loss"], "power") else 0
        moves = tame.moves and replace(tame.moves, shift=tame.moves.shift * factor * stretch)
        multipliers = None if tame.multipliers is None else tame.multipliers * factor / self.faces
        point = {"coef": tame.coef / stretch, "intercept": tame.intercept * unit + level}
        return replace(tame, **point, slopes=tame.slopes * factor / unit, multipliers=multipliers, moves=moves)


def case(seed):
    rng = np.random.default_rng(seed)

    def pick(options):
        return options[rng.integers(len(options))]

    def wild(size=None):
        return 2.0 ** rng.integers(-53, 54, size)

    count, loss = pick([12, 30]), cm.Loss.named(pick(LOSSES))()
    X = rng.normal(size=(count, 4))
    y = targets(loss, X[:, :2] @ rng.normal(size=(2, 3)) + rng.normal(size=(count, 3)), rng)
    X[:, 2:] = pick([0, 0, X[:, 2:3], 1])
    balls = [cm.TV(0), cm.TV(1e-16), cm.TV(0.05), cm.CVaR(0.3), cm.ChiSquare(0.1), cm.KL(0.05)]
    if loss.name in ("absolute", "hinge", "logistic", "squared"):
        balls += [
            cm.Wasserstein(0.05, pick([1, 2, np.inf]), np.inf if loss.name == "squared" else pick([1, np.inf]))
        ] * 2
    settings = {"loss": loss, "ball": pick(balls), "fit_intercept": hasattr(loss, "power") or rng.random() < 0.8}
    free = {"l2": 0.02, "penalty_scale": np.array([1, 1, 0, 0])}
    penalties = [{}, {}, free, free, {"l2": 0.02}, {"l1": 0.02}, {"l1": 0.02, "column_groups": [0, 1, 0, 1]}]
    settings |= pick([*penalties, {"norm_bound": 0.5}, {"bounds": (-0.2, np.array([0.2, 0.2, np.inf, np.inf]))}])
    if rng.random() < 0.5:
        settings["constraints"] = LinearConstraint(pick(CONSTRAINTS), pick([0, 0, -np.inf]), 0)
    if rng.random() < 0.25:
        settings["offset"] = rng.normal(size=(count, 3) if loss.task == "multiclass" else count) / 2
    if rng.random() < 0.25 and not isinstance(settings["ball"], cm.Wasserstein):
        settings["groups"] = np.arange(count) % 4
    if rng.random() < 0.3 and loss.name in ("absolute", "quantile", "huber") and settings["ball"].radius < 1e-9:
        y[-1], settings["sample_weight"] = 2.0**46, np.append(np.ones(count - 1), 1e-30)
    scalable = loss.task == "regression" and loss.name != "binomial"
    return Case(
        X,
        y,
        settings,
        pick([np.ones(4), np.full(4, wild()), wild(4)]),
        pick([1.0, wild()]) if scalable else 1.0,
        pick([1, wild()]),
    )


def starts(case):
    """The tame answers of the program, and of ones whose optimum is lower or higher."""
    settings, ball = case.settings, case.settings["ball"]
    changes = [{}, {"bounds": (0, 0)}, {"ball": replace(ball, radius=ball.radius * 1.01 + 1e-14)}]
    if linear := settings.get("constraints"):
        changes.append({"constraints": LinearConstraint(linear.A, -1e3, 1e3)})
    for change in changes:
        with suppress(cm.SolverError, cm.InputError):
            yield cm.Problem(case.X, case.y, **settings | change).solve("native", 1e-8, max_iter=60).certificate


def edited(answer, case, problem, rng):
    """The answer after one edit that some allowance might let through."""
    rows, penalty, (unit, factor) = problem.rows, problem.objective.penalty, case.units
    size, natural = rng.choice([-1, 1]) * 10 ** rng.uniform(-16, 17), unit / case.columns
    tiny, last = 10 ** rng.uniform(-17, -11), len(rows.y) - 1

    def by_column(values):
        return np.multiply.outer(values * natural, np.ones(answer.coef.shape[1:]))

    def heavier(row):
        weights = answer.weights.copy()
        weights[row] += tiny
        return {
            "weights": weights,
            "slopes": problem.objective.loss.clip(
                np.where((np.arange(last + 1) == row), -factor / unit, answer.slopes.T).T, rows.y
            ),
        }

    def balancing():
        """Multipliers that take the rows' pull where they can, and as large as one likes where they cancel."""
        faces = (penalty.constraints.matrix.toarray() * by_column(np.ones(4)).ravel()).T
        pull = -(rows.X.T @ answer.duals) * by_column(np.ones(4))
        held = rng.permutation(len(faces))[: rng.integers(1, len(faces) + 1)]
        left = np.linalg.svd(faces)[2][-1]
        left = np.round(left / np.abs(left).max() * 2) * 2.0 ** np.round(np.log2(abs(size) * factor / case.faces))
        return {"multipliers": np.linalg.lstsq(faces[held], pull.ravel()[held])[0] + left * rng.choice([-1, 1])}

    def outside():
        low, high = (np.broadcast_to(end, len(rows.y)) for end in problem.objective.loss.domain(rows.y))
        slopes = answer.slopes.T + np.where(answer.slopes.T - low < high - answer.slopes.T, -tiny, tiny)
        if slopes.ndim == 1:  # keep the intercept's equality with the other rows
            inner = np.minimum(answer.slopes - low, high - answer.slopes) > 1e-3 * np.abs(answer.slopes).max()
            slopes = np.where(inner, answer.slopes, slopes)
            slopes -= inner * (answer.weights @ slopes) / (answer.weights @ inner + 1e-300)
        return {"slopes": slopes.T}

    edits = [
        lambda: {"coef": answer.coef + by_column(size * np.array([0, 0, 1, rng.choice([-1, 1])]))},
        lambda: {
            "coef": by_column(np.array([0, 0, 1, 1]) * size)
            + by_column(np.array([1, 1, 0, 0])) / by_column(np.ones(4)) * answer.coef
        },
        lambda: {"coef": answer.coef * rng.choice([0, size])},
        lambda: {"coef": answer.coef + by_column(size * np.eye(4)[2]), "intercept": answer.intercept - size * unit},
        lambda: {"intercept": answer.intercept + size * unit},
        lambda: {"slopes": answer.slopes * (1 + tiny * rng.normal(size=answer.slopes.shape))},
        lambda: {"slopes": answer.slopes * rng.choice([0, 1 + tiny])},
        lambda: {"weights": answer.weights * (1 + tiny * rng.normal(size=last + 1))},
        lambda: heavier(last),
        outside,
    ]
    if penalty.constraints:
        edits += [balancing] * 3
    if answer.moves:
        edits.append(
            lambda: {"moves": replace(answer.moves, shift=answer.moves.shift * (1 + rng.choice([size, tiny])))}
        )
    return replace(answer, **edits[rng.integers(len(edits))]())


def outcome(seed):
    """The side on which a false bound verified, "none", or "no optimum"; and the number of answers that were judged."""
    drawn, rng = case(seed), np.random.default_rng([seed, 1])
    try:
        honest = cm.Problem(drawn.X, drawn.y, **drawn.settings).solve("native", 1e-8, max_iter=60).certificate
    except cm.SolverError:
        return "no optimum", 0
    X, y, problem = drawn.wild(drawn.settings)
    too_high = drawn.units[1] * (honest.upper * (1 + FALSE) + 1e-8)
    too_low = drawn.units[1] * (honest.lower * (1 - FALSE) - 1e-8)

    def judged(answer):
        with suppress(cm.CertificateError, ValueError, ArithmeticError):
            return judge(problem.objective, problem.rows, answer)

    count = 0
    for start in starts(drawn):
        for side in "lower", "upper":
            answer, best, score = drawn.converted(start), None, -np.inf
            if side == "lower":  # the judge keeps the lower bound below the upper, so the point must be a poor one
                answer = replace(answer, coef=problem.objective.penalty.clip(0 * answer.coef))
            for _ in range(EDITS):
                trial, count = edited(answer, drawn, problem, rng), count + 1
                if (found := judged(trial)) and (falsity := found.lower if side == "lower" else -found.upper) >= score:
                    best, score = (trial, found), falsity
                    answer = trial if falsity > -np.inf else answer
            if best and verifies(problem, X, y, *best, {"lower": too_high} if side == "lower" else {"upper": too_low}):
                return side, count
    return "none", count


def verifies(problem, X, y, answer, found, claim):
    """Whether `verify` accepts the answer with this claim, and the truth in every other field."""
    objective, rows = problem.objective, problem.rows
    fields = {"lower": -np.inf, "upper": np.inf, "slope": found.slope, "residual": found.residual}
    fields |= {"objective": objective, "checksum": checksum(rows), "offset": rows.offset}
    fields |= {"group_losses": group_losses(objective, rows, answer.coef, answer.intercept)}
    fields |= {"bound_multipliers": None, "norm_multiplier": None}
    with suppress(cm.CertificateError):
        return replace(answer, **fields | claim).verify(X, y) is None
    return False


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=100_000)
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--write", action="store_true", help="put the table in the manual")
    arguments, verdicts, answers = parser.parse_args(), Counter(), 0
    warnings.simplefilter("ignore", cm.CvxmonoWarning)
    for seed in range(arguments.first, arguments.first + arguments.count):
        with np.errstate(all="ignore"):
            verdict, count = outcome(seed)
        verdicts[verdict], answers = verdicts[verdict] + 1, answers + count
        if verdict in ("lower", "upper"):
            print("false:", seed, verdict, flush=True)
    line = f"{arguments.count - verdicts['no optimum']:,}", f"{answers:,}", verdicts["lower"], verdicts["upper"]
    publish(
        "forgeries", ("Programs", "Forged answers", "False lower bounds", "False upper bounds"), [line], arguments.write
    )


if __name__ == "__main__":
    main()

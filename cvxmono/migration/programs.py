"""Losses, balls, certificates and the robust estimators, as release 0.1.0 pickled them."""

from typing import Any

from ..estimators import RobustClassifier, RobustRegressor
from ..program import balls, losses
from ..program.objective import Objective
from ..program.penalty import Penalty
from ..proof import Certificate, Path, Solution
from ..storage.records import Fields, upgrade

MOVED: dict[str, Any] = {
    "balls.base": [balls.Ball, balls.WorstCase],
    "balls.chi_square": [balls.ChiSquare],
    "balls.cvar": [balls.CVaR],
    "balls.kl": [balls.KL],
    "balls.spread": [balls.Spread],
    "balls.tv": [balls.TV],
    "certificate": [Certificate],
    "estimators.robust": [RobustClassifier, RobustRegressor],
    "losses.base": [losses.Loss],
    "losses.hinge": [losses.Hinge],
    "losses.huber": [losses.Huber],
    "losses.logistic": [losses.Logistic],
    "losses.multinomial": [losses.Multinomial],
    "losses.quantile": [losses.Absolute, losses.Quantile],
    "losses.squared": [losses.Squared],
    "losses.squared_hinge": [losses.SquaredHinge],
    "penalty": [Penalty],
    "program": [Objective],
    "solution": [Path, Solution],
}


@upgrade("robust", 1)
def _without_constraints(saved: Fields) -> Fields:
    return {"constraints": None, "unpenalised": None} | saved


@upgrade("certificate", 2)
def _without_offsets(saved: Fields) -> Fields:
    return dict.fromkeys(["offset", "bound_multipliers", "norm_multiplier", "ball_duals"]) | saved

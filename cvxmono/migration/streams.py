"""The monotone estimators and their histories, as release 0.1.0 pickled them."""

from typing import Any

from .. import gate
from ..estimators import MonotoneClassifier, MonotoneRegressor
from ..estimators.monotone.frozen import Model
from ..estimators.monotone.store import Block, RowStore
from ..estimators.monotone.stream import Stream
from ..estimators.plan import Unhurried
from ..gate.betting import Duel, Ledger
from ..gate.driver import Driver, Proposal
from ..storage import blank

MOVED: dict[str, Any] = {
    "driver": [Driver, gate.Geometric, Proposal],
    "estimators.guarded": {"_blank": blank},
    "estimators.model": [Model],
    "estimators.monotone": [MonotoneClassifier, MonotoneRegressor],
    "estimators.plan": [Unhurried],
    "estimators.rows": {"Block": Block, "Rows": RowStore},
    "estimators.stream": [Stream],
    "history": [gate.Decision, gate.History],
    "risks": [
        gate.AbsoluteError,
        gate.BrierScore,
        gate.CustomRisk,
        gate.ErrorRate,
        gate.LogLoss,
        gate.PinballError,
        gate.SquaredError,
    ],
    "rules.base": [gate.Ruling],
    "rules.betting": [gate.Betting, Duel, Ledger],
    "rules.betting_certificate": [gate.BettingCertificate],
    "rules.evidence": [gate.Comparison, gate.Losses],
}

"""The monotone estimators and their histories, as release 0.1.0 pickled them."""

from dataclasses import replace
from typing import Any

import numpy as np

from .. import gate
from ..estimators import MonotoneClassifier, MonotoneRegressor
from ..estimators.monotone.frozen import Model
from ..estimators.monotone.store import Block, RowStore
from ..estimators.monotone.stream import Stream
from ..estimators.plan import Unhurried
from ..gate.betting import Ledger
from ..gate.driver import Driver, Proposal
from ..gate.duel import Duel
from ..storage import blank
from ..storage.records import Fields, upgrade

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


@upgrade("betting_certificate", 1)
def _certificate(old: Fields) -> Fields:
    unknown = {"bets": np.empty(0), "priors": np.empty(0), "evidence": 0.0, "delta": 0.0, "spent": 0.0, "held": 0.0}
    return old | unknown | {"settled": None, "legacy": True}


@upgrade("decision", 1)
def _decision(old: Fields) -> Fields:
    return old | {"opened": old["trained_on"]}


@upgrade("duel", 1)
def _duel(old: Fields) -> Fields:
    # Its gains were not kept, so the next look scores it from its first row.
    lower = 1 / np.arange(1, len(old["bets"])) ** 2
    return old | {
        "seen": old["opened"],
        "priors": np.append(0.85, 0.15 * lower / lower.sum()),
        "place": (0.0, 0.0, None),
    }


@upgrade("driver", 1)
def _driver(old: Fields) -> Fields:
    history, state = old["history"], old["state"]
    history = gate.History(replace(each, rule=old["rule"]) if each.verdict == "started" else each for each in history)
    if isinstance(state, Ledger):
        closed = [each for each in history if each.threshold not in (None, np.inf)]
        spent = max(old["rule"].delta - state.free - state.reserve - sum(duel.stake for duel in state.duels), 0.0)
        state = replace(state, span=state.latest, spent=spent, settled=len(closed))
    return old | {"history": history, "state": state}

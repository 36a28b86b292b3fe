"""The monotone estimators and their histories, from release 0.1.0 to the records of 0.2.0."""

from dataclasses import replace
from typing import Any

import numpy as np

from .. import gate
from ..data.identity.intake import Intake
from ..estimators import MonotoneClassifier, MonotoneRegressor, intake
from ..estimators.monotone.opening import Waiting
from ..estimators.monotone.serving import is_robust
from ..estimators.monotone.store import Block, RowStore
from ..estimators.monotone.stream import Stream
from ..estimators.plan import Unhurried
from ..gate.referee.ledger import Duel, Ledger
from ..gate.rules.driver import Driver, Proposal
from ..gate.scoring.scorer import Scorer
from ..storage import blank
from ..storage.records import Fields, upgrade
from .guards import OldGuard, OldScale
from .tables import form_of

MOVED: dict[str, Any] = {
    "driver": [Driver, gate.Geometric, Proposal],
    "estimators.guarded": {"_blank": blank},
    "estimators.model": {"Model": Scorer},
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
    # Its gains were not kept, so it is scored again from its first row.
    lower = 1 / np.arange(1, len(old["bets"])) ** 2
    priors = np.append(0.85, 0.15 * lower / lower.sum())
    return old | {"seen": old["opened"], "priors": priors, "place": (0.0, 0.0, None)}


@upgrade("driver", 1)
def _driver(old: Fields) -> Fields:
    history, state = old["history"], old["state"]
    history = gate.History(replace(each, rule=old["rule"]) if each.verdict == "started" else each for each in history)
    if isinstance(state, Ledger):
        closed = [each for each in history if each.threshold not in (None, np.inf)]
        spent = max(old["rule"].delta - state.free - state.reserve - sum(duel.stake for duel in state.duels), 0.0)
        state = replace(state, span=state.latest, spent=spent, settled=len(closed))
    return old | {"history": history, "state": state}


@upgrade("block", 1)
def _block(old: Fields) -> Fields:
    return {"X": old["X"], "y": old["y"]}


@upgrade("store", 1)
def _store(old: Fields) -> Fields:
    starts = np.cumsum([0, *(len(block.y) for block in old["blocks"])]).tolist()
    blocks = tuple(replace(each, start=start) for each, start in zip(old["blocks"], starts, strict=False))
    return old | {"blocks": blocks}


@upgrade("model", 1)
def _model(old: Fields) -> Fields:
    bare = is_robust(old["estimator"]) and old["specimen"] is None
    return old | {"specimen": form_of(old["specimen"]), "bare": bare}


@upgrade("stream", 1)
def _stream(old: Fields) -> Fields:
    """The run goes on under the risk that it had, and pays for an alarm from what is left of its budget."""
    rows = old["rows"]
    driver = old["driver"]
    risk = old["risk"]
    state: OldGuard | Waiting = Waiting(old["stand_in"], old["commonest"], old["refusal"])
    if driver is not None:
        # The file does not say which fits were on transformed rows, so all are taken to be if any could have been.
        if old["opaque"] or not driver.served.model.bare:
            history = gate.History(replace(each, transformed=True) for each in driver.history)
            models = {serial: replace(each, transformed=True) for serial, each in driver.models.items()}
            driver = replace(driver, history=history, models=models)
        if isinstance(driver.state, Ledger):
            driver = replace(driver, state=driver.state.with_alarm())
        state = OldGuard(driver, wanted=risk, risk=risk, judged=rows.count, scored=rows.count, scale=OldScale())
    form = intake.form(rows.blocks[0].X)
    for block in rows.blocks[1:]:
        form = intake.form(block.X, form)
    return {
        "classes": old["classes"],
        "opaque": old["opaque"],
        "rows": rows,
        "state": state,
        "memory": Intake(),
        "form": form,
        "names": None,
        "windows": None,
        "refused": np.empty(0, np.intp),
        "sound": 0 if driver is None else max(each.trained_on for each in driver.models.values()),
    }


@upgrade("monotone", 1)
def _monotone(old: Fields) -> Fields:
    if (stream := old.get("_stream")) is not None and (names := old.get("feature_names_in_")) is not None:
        for proposal in stream.models:
            vars(proposal.model)["names"] = names if proposal.model.bare else None
        old = old | {"_stream": replace(stream, names=names)}
    return {"incumbent": None, "window": None} | old

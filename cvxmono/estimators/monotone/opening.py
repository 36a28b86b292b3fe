"""How the guarantee starts: on the first rows that settle the risk, and that the estimator can be fitted on."""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import SolverError
from ...gate.guard import Guard
from ...gate.record.decision import Decision
from ...gate.referee.piece import Stretch
from ...gate.rules.driver import Driver, Proposal
from ...gate.rules.rule import NOBODY
from ...gate.scoring.risks import Risk
from ...gate.scoring.scorer import Model
from ...gate.units import OPENS, Scale
from ...storage import Stored
from .store import Block
from .trainer import Trainer

PRIMING_ROWS = 200, 4000  # the fewest first rows that prime the alarm, and the most for each half of that


@dataclass(frozen=True, eq=False)
class Waiting(Stored, record="waiting"):
    """A stream whose guarantee has not started.

    Attributes:
        stand_in: The model that predicts until then.
        commonest: The commonest target, while the start waits for others.
        refusal: Why the estimator could not be fitted on the rows so far.
        tried: The most rows on which it has refused to start.
        queued: Challengers from outside.
    """

    stand_in: Proposal[Model] | None = None
    commonest: Any = None
    refusal: str = ""
    tried: int = 0
    queued: tuple[Proposal[Model], ...] = ()


def begin(trainer: Trainer, waiting: Waiting, batch: Block, whole: bool) -> Guard | Waiting:
    """Start the guarantee if the rows now allow it, and otherwise keep a stand-in. `whole` starts on all of them."""
    plan, count = trainer.plan, trainer.rows.count
    if waiting.commonest is not None and np.all(batch.y == waiting.commonest):
        if trainer.opaque:
            trainer.rehearse(batch)
        return waiting
    held = trainer.rows.block(0, count)
    assert held is not None
    for rows in _sizes(trainer, held, whole):
        if rows > waiting.tried and (risk := _risk(trainer, held.y[: held.offset(rows)])):
            try:
                return _started(trainer, held, rows, risk, whole)
            except ValueError as error:
                if not trainer.opaque:
                    raise
                waiting = replace(waiting, refusal=str(error), tried=rows)
    if waiting.tried == count:
        trainer.rehearse(batch)  # raises if the rows or the settings are at fault, and not their number
        return replace(waiting, stand_in=_incumbent(trainer, count) or trainer.constant(held, count), commonest=None)

    commonest, rows = None, count
    if len(held.y) >= plan.start:
        values, counts = np.unique(held.y, return_counts=True)
        commonest = values[counts.argmax()]
        rows = int(np.max(held.positions[held.y != commonest] + 1, initial=held.positions[plan.start - 1] + 1))
    return replace(_standing_in(trainer, waiting, held.take(slice(held.offset(rows))), batch), commonest=commonest)


def _sizes(trainer: Trainer, held: Block, whole: bool) -> Iterator[int]:
    """The row counts to try: the first whose targets settle the risk, and then its doubles."""
    y, start = held.y, trainer.plan.start
    enough = start  # doubling first keeps the search within twice the rows that it takes
    while enough < len(y) and _risk(trainer, y[:enough]) is None:
        enough *= 2
    size = bisect_left(range(min(enough, len(y)) + 1), True, start, key=lambda k: bool(_risk(trainer, y[:k])))
    if start <= size <= len(y):
        while size < len(y) and not whole:
            yield trainer.boundary(int(held.positions[size - 1]) + 1)
            size *= 2
        yield trainer.rows.count


def _risk(trainer: Trainer, y: NDArray[Any]) -> Risk | None:
    """The guarded risk, if these first targets are varied enough to start on."""
    return None if _one_class(trainer, y) else trainer.plan.risk.settled(y, trainer.classes)


def _one_class(trainer: Trainer, y: NDArray[Any]) -> bool:
    return trainer.classes is not None and trainer.plan.first is None and bool(np.all(y == y[0]))


def _incumbent(trainer: Trainer, rows: int) -> Proposal[Model] | None:
    if (incumbent := trainer.plan.incumbent) is None:
        return None
    model = Model.guest(incumbent, trainer.classes, trainer.plan.risk.method, trainer.specimen)
    return Proposal(model, 0, label="incumbent", guest=True, opened=rows)


def _started(trainer: Trainer, held: Block, rows: int, risk: Risk, whole: bool) -> Guard:
    plan, failures = trainer.plan, []
    block = held.take(slice(held.offset(trainer.first(rows)), held.offset(rows)))
    try:
        first = _incumbent(trainer, rows) or trainer.fit(block, rows, first=True)
    except SolverError as error:
        first = trainer.constant(block, rows)
        failures = [Decision(NOBODY, "failed", note=str(error), rows=rows, trained_on=rows, opened=rows)]
    if trainer.opaque:
        # An encoder that has not met every category would refuse rows that the stream already holds.
        trainer.stretch(min(rows, max(trainer.rows.count - 20, block.start)), trainer.rows.count).predicted(
            first.model, risk.method
        )

    # An incumbent was not trained on these rows, so a challenger that is has something to show at once.
    checkpoint = rows if first.guest else plan.schedule(rows)
    driver = Driver.begin(plan.rule, first, checkpoint, plan.schedule, before=failures, risk=risk)
    scale = Scale(newer=1.0 if block.weights is None else float(block.weights.max()))
    guard = Guard(driver, plan.risk, risk, rows, rows, scale=scale).watching()
    if first.guest:
        seen = trainer.stretch(block.start, rows)
        gauges = risk.gauges(seen.outputs(first.model, risk), seen.y)
        guard = replace(guard, gauges={} if gauges is None else {0: gauges[-PRIMING_ROWS[1] :]})
    # Rows whose number depended on their targets are not like later ones.
    typical = whole or rows == trainer.boundary(plan.start)
    return _primed(trainer, guard, block) if guard.watch and typical and len(block.y) >= PRIMING_ROWS[0] else guard


def _primed(trainer: Trainer, guard: Guard, block: Block) -> Guard:
    """Give the alarm the first rows to compare with, or it would miss a change that comes straight after them.

    A model's errors on its own training rows are unlike those on new rows, so a second model is fitted on half.
    """
    assert guard.watch is not None
    units = np.arange(len(block.y)) if block.roles is None else np.flatnonzero(block.roles == OPENS)
    size = min(len(units) // 2, PRIMING_ROWS[1])
    dealt = units[np.random.default_rng(0).choice(len(units), 2 * size, replace=False)]
    with suppress(ValueError, SolverError):
        if size >= PRIMING_ROWS[0] / 4:
            model, other = trainer.fit(block.take(np.sort(dealt[:size])), 0).model, block.take(dealt[size:], 0)
            errors = Stretch(0, size, other.X, other.y).errors(model, guard.risk)
            return replace(guard, watch=replace(guard.watch, model=model, trained_on=len(units)).primed(errors))
    return guard


def _standing_in(trainer: Trainer, waiting: Waiting, block: Block, batch: Block) -> Waiting:
    rows = block.stop
    if incumbent := _incumbent(trainer, rows):
        trainer.stretch(batch.start, batch.stop).predicted(incumbent.model, trainer.plan.risk.method)
    if incumbent or _one_class(trainer, block.y):
        if trainer.opaque:
            trainer.rehearse(batch)
        return replace(waiting, stand_in=incumbent or trainer.constant(block, rows))
    try:
        stand_in = trainer.fit(block, rows, first=True)
        trainer.stretch(batch.start, batch.stop).predicted(stand_in.model, "predict")
    except (ValueError, SolverError) as error:
        # Many estimators refuse very few rows. The rehearsal raises if the rows or the settings are at fault.
        trainer.rehearse(batch)
        return replace(waiting, stand_in=trainer.constant(block, rows), refusal=str(error))
    return replace(waiting, stand_in=stand_in, refusal="")

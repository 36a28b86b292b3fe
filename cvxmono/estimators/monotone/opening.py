"""How the guarantee starts: on the first rows that settle the risk, and that the estimator can be fitted on."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data.identity.units import OPENS
from ...data.tables.containers import without_cells
from ...errors import SolverError
from ...gate.record.decision import Decision
from ...gate.record.history import History
from ...gate.referee.contest import Contest
from ...gate.referee.entrants import Model
from ...gate.referee.standard import READINGS, Standard
from ...gate.referee.watch import Sample
from ...gate.rules.driver import Driver, Proposal
from ...gate.rules.rule import NOBODY
from ...gate.scoring.scorer import Scorer, labels_of
from ...storage import Stored
from .driven import Driven
from .store import Block
from .trainer import Trainer

PRIMING_ROWS = 200  # the fewest first rows that prime the alarm
SMALLEST_HALF, LARGEST_HALF = 50, 4000  # units on which its model is fitted, and as many on which that is scored
TRIED_ROWS = 20  # the fewest on which a first model must show that it can score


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

    stand_in: Model | None = None
    commonest: Any = None
    refusal: str = ""
    tried: int = 0
    queued: tuple[Model, ...] = ()

    @property
    def served(self) -> Model:
        """The model that predicts."""
        assert self.stand_in is not None
        return self.stand_in

    @property
    def history(self) -> History:
        """No decision has been taken."""
        return History()


def begin(trainer: Trainer, waiting: Waiting, batch: Block, whole: bool) -> Contest | Driven | Waiting:
    """Start the guarantee if the rows now allow it, and otherwise keep a stand-in. `whole` starts on all of them."""
    plan, count = trainer.plan, trainer.rows.count
    if plan.incumbent is not None:  # its refusal is no fault of the estimator's, which more rows could mend
        trainer.check(guest(trainer, plan.incumbent, "incumbent", count), batch)
    if waiting.commonest is not None and np.all(batch.y == waiting.commonest):
        if trainer.wrapped:
            trainer.rehearse(batch)
        return waiting
    held = trainer.rows.block(0, count)
    assert held is not None
    for rows in _sizes(trainer, held, whole):
        if rows > waiting.tried and _can_start(trainer, held.y[: held.offset(rows)]):
            try:
                return _started(trainer, held, rows, whole, waiting.queued)
            except ValueError as error:
                if not trainer.wrapped:
                    raise
                waiting = replace(waiting, refusal=without_cells(str(error), held.X), tried=rows)
    if waiting.tried == count:
        trainer.rehearse(batch)  # raises if the rows or the settings are at fault, and not their number
        return replace(waiting, stand_in=_incumbent(trainer, count) or trainer.constant(held, count), commonest=None)

    if len(held.y) < plan.start:
        return replace(_standing_in(trainer, waiting, held, batch), commonest=None)
    # Further rows with the commonest target call for no new stand-in, so it ends with the last that has another.
    values, counts = np.unique(held.y, return_counts=True)
    commonest = values[counts.argmax()]
    last = np.flatnonzero(held.y != commonest).max(initial=plan.start - 1)
    return replace(_standing_in(trainer, waiting, held.take(slice(last + 1)), batch), commonest=commonest)


def guest(trainer: Trainer, model: Any, name: Any, rows: int) -> Model:
    """A frozen copy of a model that was fitted elsewhere."""
    plan, classes = trainer.plan, trainer.classes
    labels = None if classes is None else labels_of(model, classes)
    scorer = Scorer.of_guest(model, classes, labels, plan.terms.methods if plan.terms else [plan.risk.method])
    return Proposal(scorer, 0, label=name, guest=True, opened=rows)


def _sizes(trainer: Trainer, held: Block, whole: bool) -> Iterator[int]:
    """The row counts to try: the first whose targets settle the risk, and then its doubles."""
    y, start = held.y, trainer.plan.start
    enough = start  # doubling first keeps the search within twice the rows that it takes
    while enough < len(y) and not _can_start(trainer, y[:enough]):
        enough *= 2
    sizes = range(min(enough, len(y)) + 1)
    size = bisect_left(sizes, True, lo=start, key=lambda rows: _can_start(trainer, y[:rows]))
    if start <= size <= len(y):
        while size < len(y) and not whole and trainer.rows.whole:  # no duel may span forgotten rows
            yield trainer.boundary(int(held.positions[size - 1]) + 1)
            size *= 2
        yield trainer.rows.count


def _can_start(trainer: Trainer, y: NDArray[Any]) -> bool:
    """Whether these first targets are varied enough."""
    plan = trainer.plan
    risks = plan.terms.risks if plan.terms else [plan.risk]
    return not _nothing_to_fit(trainer, y) and all(risk.settled(y, trainer.classes) for risk in risks)


def _nothing_to_fit(trainer: Trainer, y: NDArray[Any]) -> bool:
    """One class has no fit, and nor have counts that are all zero."""
    if trainer.classes is None:
        return hasattr(trainer.plan.risk, "power") and not y.any()
    return trainer.plan.first is None and bool(np.all(y == y[0]))


def _incumbent(trainer: Trainer, rows: int) -> Model | None:
    incumbent = trainer.plan.incumbent
    return None if incumbent is None else guest(trainer, incumbent, "incumbent", rows)


def _started(trainer: Trainer, held: Block, rows: int, whole: bool, queued: tuple[Model, ...]) -> Contest | Driven:
    plan = trainer.plan
    failures = []
    count = trainer.rows.count
    block = held.take(slice(held.offset(rows - (plan.window or rows)), held.offset(rows)))
    try:
        first = _incumbent(trainer, rows) or trainer.fit(block, rows, first=True)
    except SolverError as error:
        first = trainer.constant(block, rows)
        failures = [Decision(NOBODY, "failed", note=str(error), rows=rows, trained_on=rows, opened=rows)]
    if trainer.wrapped:
        # An encoder that has not met every category would refuse rows that the stream already holds.
        trainer.check(first, held.take(slice(held.offset(min(rows, count - TRIED_ROWS)), None)))
    trainer.fitted_to = rows
    targets = held.y[: held.offset(rows)]
    if plan.terms is None:
        risk = plan.risk.settled(targets, trainer.classes)
        assert risk is not None
        driver = Driver.begin(plan.rule, first, plan.schedule(rows), plan.schedule, before=failures, risk=risk)
        return Driven(driver, risk)

    standard = _first_standard(trainer, Standard.of(plan.terms, targets, trainer.classes), block, first)
    contest = Contest.of(plan.terms, standard, first, rows, memory=plan.window)
    contest = replace(contest, history=History().plus(failures)).started()
    # Rows whose number depended on their targets are not like later ones.
    if (whole or rows == trainer.boundary(plan.start)) and len(block.y) >= PRIMING_ROWS:
        contest = _primed(trainer, contest, block)
    for model in queued:
        contest = contest.enter(model)
    return contest


def _first_standard(trainer: Trainer, standard: Standard, block: Block, first: Model) -> Standard:
    """With the weights and the segments of the first rows, and an incumbent's errors on them."""
    piece = trainer.piece(block)
    if block.weights is not None and not standard.weights.declared:
        standard = replace(standard, weights=replace(standard.weights, value=float(block.weights.max())).seeing(piece))
    if standard.lacks_segments:
        standard = standard.divided_by(piece)
    if first.guest:
        latest = trainer.piece(block.take(slice(max(len(block.y) - READINGS, 0), None)))
        standard = replace(standard, risk=standard.risk.seeing(latest, first.model))
    return standard


def _primed(trainer: Trainer, contest: Contest, block: Block) -> Contest:
    """Give the alarm the first rows to compare with, or it would miss a change that comes straight after them.

    A model's errors on its own training rows are unlike those on new rows, so a second model is fitted on half.
    """
    units = np.arange(len(block.y)) if block.roles is None else np.flatnonzero(block.roles == OPENS)
    size = min(len(units) // 2, LARGEST_HALF)
    if size < SMALLEST_HALF:
        return contest
    dealt = units[np.random.default_rng(0).choice(len(units), 2 * size, replace=False)]
    try:
        stand_in = trainer.fit(block.take(np.sort(dealt[:size])), 0)
        unseen = trainer.piece(block.take(dealt[size:], 0))
        sample = Sample.of(unseen, stand_in.model, contest.standard.risk, size)
    except (ValueError, SolverError):
        return contest
    stand_in = replace(stand_in, trained_on=len(units), training=None)
    return replace(contest, watch=contest.watch.primed(sample, stand_in))


def _standing_in(trainer: Trainer, waiting: Waiting, block: Block, batch: Block) -> Waiting:
    rows = block.stop
    incumbent = _incumbent(trainer, rows)
    if incumbent or _nothing_to_fit(trainer, block.y):
        if trainer.wrapped:
            trainer.rehearse(batch)
        return replace(waiting, stand_in=incumbent or trainer.constant(block, rows))
    try:
        stand_in = trainer.fit(block, rows, first=True)
        trainer.piece(batch).answers.check(stand_in.model, ["predict"])
    except (ValueError, SolverError) as error:
        # Many estimators refuse very few rows. The rehearsal raises if the rows or the settings are at fault.
        trainer.rehearse(batch)
        return replace(waiting, stand_in=trainer.constant(block, rows), refusal=without_cells(str(error), block.X))
    return replace(waiting, stand_in=stand_in, refusal="")

"""Takes the stored rows that have not been judged through the contest, and trains what the policy asks for."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...errors import SolverError
from ...gate.record.decision import Decision
from ...gate.referee.contest import Contest
from ...gate.referee.entrants import Model
from ...gate.referee.hold_out import losses_of
from ...gate.referee.observation import observe
from ...gate.referee.piece import Piece
from ...gate.referee.promotion import decide
from ...gate.referee.stakes import SIZING_ROWS
from ...gate.rules.losses import Comparison, Losses
from ...gate.rules.rule import NOBODY
from ...gate.scoring.answers import REFUSALS
from ...solvers.search import expecting_constants
from ..plan import Pacing
from .policy import LONGEST_PIECE, SHORTEST_PIECE, Policy
from .trainer import Trainer
from .windows import Loss

PREDICTED_ROWS = 2000  # at a time, where rows are judged in small pieces
RECENT_SIZING_ROWS = 500  # on which bets are sized once the stream changes, when older rows say little
UNTRIMMED = 0.98  # of the rows, above whose losses the others are cut down
WARM_GROWTH = 4  # times the rows of a model, up to which it is a good start for the next fit
SCORED_ROWS = 3000  # the latest, on which a window is scored


def next_look(contest: Contest, policy: Policy, pacing: Pacing, window: int | None) -> int:
    """The row count from which the rows that wait are judged."""
    if pacing is Pacing.BY_BATCH:
        return contest.rows + SHORTEST_PIECE
    length = policy.piece_length(contest.rows)
    if pacing is Pacing.IN_ORDER:  # shuffled rows hold no change that an alarm could be late for
        length = min(length, LONGEST_PIECE)
    return contest.rows + min(length, window // 2 if window else length)


@dataclass(eq=False)
class Judging:
    """The contest and the policy, as one call changes them.

    Attributes:
        first: The first row that may be trained on.
        report: Hears of each row count that is reached.
    """

    contest: Contest
    policy: Policy
    trainer: Trainer
    first: int
    report: Callable[[int], Any]

    def catch_up(self, wider: Any = None, *, every_row: bool = False) -> None:
        """Judge what is due. A few rows wait for more, unless `every_row` is asked for or they have a `wider` table."""
        plan, count = self.trainer.plan, self.trainer.rows.count
        ahead = None
        by_batch = plan.pacing is Pacing.BY_BATCH
        while not by_batch and wider is None and (look := self._next_look) <= count:
            start, stop = self.contest.rows, self.trainer.boundary(look)
            if ahead is None or ahead.stop < stop:
                ahead = self._piece(start, max(stop, self.trainer.boundary(start + PREDICTED_ROWS)))
            # Rows before this would already have left the window, had they come one at a time.
            self.first = max(self.first, stop - (plan.window or stop))
            self._judge(replace(ahead.part(start, stop), batch_start=start), split=False)
        waiting = count - self.contest.rows
        if waiting and (every_row or wider is not None or count >= self._next_look):
            self._judge(self._piece(self.contest.rows, count, wider), split=by_batch)

    def train_now(self) -> None:
        """Enter a challenger of the rows so far."""
        self.policy = self.policy.urged()
        self._challenge(self.contest.rows, rivals=0)

    def fit(self, start: int, stop: int, like: Model | None) -> Model:
        """For the policy: a model of some rows, which may start from a like one."""
        window = self.trainer.plan.window
        start = max(start, stop - (window or stop))
        is_alike = like is not None and like.model.bare and stop - start <= WARM_GROWTH * like.trained_on
        alike = like.model.estimator if like and is_alike else None
        if not self.policy.windows:
            return self.trainer.challenger(start, stop, like=alike)
        # A few rows from both sides of a change may leave only a constant model, which is no slip of the user's.
        return expecting_constants(self.trainer.challenger, start, stop, like=alike)

    def loss(self, model: Model, start: int, stop: int) -> Loss:
        """For the policy: a model's loss on some rows. It is infinite if they are refused, and 0 if they are gone."""
        if (block := self.trainer.rows.block(max(start, stop - SCORED_ROWS, self.first), stop)) is None:
            return Loss(0.0, 0.0)
        try:
            losses, weight = losses_of(
                self.contest.standard.risk.plain(self.trainer.piece(block), model.model), block.weights
            )
        except REFUSALS:
            return Loss(math.inf, math.inf)
        if not weight:
            return Loss(0.0, 0.0)
        rank = int(UNTRIMMED * (len(losses) - 1))
        trimmed = np.minimum(losses, np.partition(losses, rank)[rank])
        return Loss(plain=float(losses.sum() / weight), trimmed=float(trimmed.sum() / weight))

    @property
    def _next_look(self) -> int:
        return next_look(self.contest, self.policy, self.trainer.plan.pacing, self.trainer.plan.window)

    def _piece(self, start: int, stop: int, wider: Any = None) -> Piece:
        block = self.trainer.rows.block(start, stop)
        assert block is not None
        return self.trainer.piece(block, wider)

    def _judge(self, batch: Piece, split: bool) -> None:
        """Challengers enter at the start of a batch and at the policy's cuts. All are judged at its end."""
        plan = self.trainer.plan
        cuts = self.policy.cuts(batch.start, batch.stop, self.first) if split else []
        cuts = sorted({batch.boundary(cut) for cut in cuts} - {batch.stop})
        for place, (start, stop) in enumerate(zip([batch.start, *cuts], [*cuts, batch.stop], strict=True)):
            due = self.policy.due(
                plan.schedule, by_schedule=plan.by_schedule, tolerant=bool(self.contest.terms.tolerance)
            )
            if start >= due or self.policy.reviewed > batch.start:
                self._challenge(batch.start, rivals=len(cuts) - place)
            known = len(self.contest.history)
            self.contest = observe(self.contest, batch.part(start, stop))
            for decision in self.contest.history[known:]:
                if decision.verdict == "alarm":
                    self.policy = self.policy.after_alarm(decision, self.contest.served)
            self.report(stop)
        self.contest = decide(self.contest)
        self.policy = self.policy.after_batch(len(batch))

    def _challenge(self, batch_start: int, rivals: int) -> None:
        now = self.contest.rows
        try:
            self.policy, models = self.policy.challengers(self, now, batch_start, self.contest.served)
        except SolverError as error:
            self.policy = replace(self.policy, reviewed=now, hurried=False)
            failure = Decision(NOBODY, "failed", note=str(error), rows=now, trained_on=now, opened=now)
            self.contest = self.contest.noting(failure)
            return
        if models:
            self.contest = self.contest.with_segments_followed().followed(keep_trained=now > batch_start)
        for place, model in enumerate(models, start=1):
            so_far = self._comparison(model, RECENT_SIZING_ROWS if self.policy.windows else SIZING_ROWS)
            if _is_tied(so_far):
                so_far = self._comparison(model, now)
            if _is_tied(so_far):
                self.contest = self.contest.turn_away(model)
            else:
                self.contest = self.contest.enter_trained(model, so_far, batch_start, rivals + len(models) - place)

    def _comparison(self, model: Model, most: int) -> Comparison | None:
        """A challenger and the served model on its latest training rows, if both can score some units there."""
        assert model.training is not None
        start, stop = model.training
        if (block := self.trainer.rows.block(self.trainer.boundary(max(start, stop - most)), stop)) is None:
            return None
        piece, standard = self.trainer.piece(block), self.contest.standard
        units, risk = piece.units(standard.weights.value), standard.risk.now
        try:
            new, old = (units.losses(risk, piece.outputs(each.model, risk)) for each in (model, self.contest.served))
        except REFUSALS:
            return None
        return Comparison.of(Losses(new), Losses(old)) if np.size(new) else None


def _is_tied(comparison: Comparison | None) -> bool:
    """Whether two models have the same loss on every row."""
    return comparison is not None and comparison.spread == 0 and comparison.mean == 0

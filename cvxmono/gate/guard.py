"""The state that a `Gate` and a monotone estimator share: the driver, the risk in force, and the drift alarm.

Rows are scored once, as they come. Their losses wait on a tape for the next look, and the rows themselves are not kept.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..data.identity.marks import uniform
from ..data.tables.arrays import Floats
from ..storage import Stored
from .feed import Feed, Scored
from .record.decision import Decision
from .referee.alarm import BLOCK, Alarm, Watch
from .referee.piece import Stretch
from .review import Review
from .rules.driver import Driver, Proposal
from .scoring.risks import Risk
from .scoring.scorer import Model
from .units import OPENS, Scale

LONGEST_TAPE = 8192  # rows between looks
RECENT = 10_000  # gauges for each model
WEIGHT_JUMP = 1.5  # the factor by which a weight must exceed all before it to void the evidence so far
REFUSALS = ValueError, TypeError, KeyError, AttributeError  # what a model raises on rows that it cannot take


@dataclass(frozen=True, eq=False)
class Guard(Stored, record="guard"):
    """One run. Each step returns a new guard, so an error or Ctrl-C leaves this one as it was.

    Attributes:
        wanted: The risk as it was asked for, whose open settings may move.
        risk: The risk in force.
        judged: The row count of the last look, at which the tape starts.
        scored: The row count at which it ends.
        gauges: Each live model's latest gauges, on rows that it was not trained on.
    """

    driver: Driver[Model]
    wanted: Risk
    risk: Risk
    judged: int
    scored: int
    watch: Watch | None = None
    tape: tuple[Scored, ...] = ()
    scale: Scale = field(default_factory=Scale)
    gauges: Mapping[int, Floats] = field(default_factory=dict)

    def watching(self) -> "Guard":
        """The guard with an alarm on the served model, if the rule pays for one."""
        state, level = self.driver.rule.watched(self.driver.state, False)
        watch = Watch(self.driver.served.model, self.driver.served.trained_on, level) if level else None
        return replace(self, driver=replace(self.driver, state=state), watch=watch)

    def advance(self, feed: Feed, rows: int, weights: Floats | None = None, *, lazy: bool = False) -> "Guard":
        """Score the rows up to this count, and take the decisions that fall due.

        `weights` are those of the last rows, which are new. `lazy` lets a few rows wait.
        """
        guard, decisions = self, list[Decision]()
        if not self.driver.rule.open_ended:
            feed.risk = self.risk
            guard = replace(self, driver=self.driver.advance(feed, rows))
            return (
                guard
                if lazy or rows == self.scored
                else replace(guard._score(feed.stretch(self.scored, rows))[0], tape=())
            )
        record = -1
        if rows > self.scored and (weights is not None or self.scale.newer != 1):
            guard, record, lazy = *self._weighed(feed, rows, weights, decisions), False
        while True:
            due = min(guard.driver.due, guard.judged + LONGEST_TAPE)
            stop = rows if due > rows else feed.boundary(max(due, guard.scored))
            if due > rows and stop - guard.scored < (BLOCK if lazy else 1):
                return guard._noting(decisions)
            alarm, broken = None, dict[int, str]()
            if stop > guard.scored:
                guard, alarm, broken = guard._score(feed.stretch(guard.scored, stop), record)
            if alarm or broken or due <= rows:
                guard = guard._look(feed, decisions, alarm, broken)

    def admit(
        self, feed: Feed, entering: Sequence[Proposal[Model]] = (), risks: tuple[Risk, Risk] | None = None
    ) -> "Guard":
        """Look now, with challengers from outside, or with another wanted risk and its first settings."""
        decisions = list[Decision]()
        return self._look(feed, decisions, entering=entering, risks=risks)._noting(decisions)

    def _noting(self, decisions: list[Decision]) -> "Guard":
        return replace(self, driver=self.driver.noting(decisions)) if decisions else self

    def _weighed(self, feed: Feed, rows: int, weights: Floats | None, decisions: list[Decision]) -> tuple["Guard", int]:
        """Raise the bound to a batch's largest weight. Also return the position of a row that set it, or -1.

        Given that row, the others are independent draws of lighter rows, so it alone is no evidence.
        """
        heaviest = 1.0 if weights is None else float(weights.max())
        before, guard = self.scale, replace(self, scale=self.scale.seeing(heaviest, self.scored))
        if weights is None or heaviest <= max(before.older, before.newer):
            return guard, -1
        if before.newer and heaviest > WEIGHT_JUMP * before.bound and self.driver.rule.waiting(self.driver.state):
            # A challenger may be worse on just the kind of row that has not come before.
            guard = guard._look(feed, decisions, reweigh=True)
        tied = np.flatnonzero(weights == heaviest) + (rows - len(weights))
        return guard, int(tied[uniform(tied).argmax()])

    def _score(self, stretch: Stretch, record: int = -1) -> tuple["Guard", Alarm | None, dict[int, str]]:
        """Put a stretch on the tape, up to the first alarm in it. Also return why any challenger could not score it."""
        driver, risk, watch, alarm = self.driver, self.risk, self.watch, None
        try:
            served = stretch.outputs(driver.served.model, risk)
        except ValueError as error:  # rows that the served model refuses are the batch's fault
            if "unknown categor" in str(error):
                error.add_note("Later rows bring new categories: use cvxmono.TableEncoder, or set handle_unknown.")
            raise
        if watch is not None:
            watch, alarm = _watched(watch, stretch, risk, driver)
            stretch = stretch.part(stretch.start, stretch.boundary(alarm.rows)) if alarm else stretch

        outputs: dict[int, Floats | None] = {driver.incumbent: served[: stretch.stop - stretch.start]}
        broken, gauges = {}, dict(self.gauges)
        for serial in driver.rule.waiting(driver.state) if driver.rule.open_ended else ():
            try:
                outputs[serial] = stretch.outputs(driver.models[serial].model, risk)
            except REFUSALS as error:
                outputs[serial], broken[serial] = None, f"could not score the rows: {error}"
        for serial, values in outputs.items():
            if values is not None and (fresh := risk.gauges(values, stretch.targets)) is not None:
                gauges[serial] = np.concatenate([gauges.get(serial, fresh[:0]), fresh[-RECENT:]])[-RECENT:]

        weights = self.scale.of(stretch.weights, stretch.stop - stretch.start)
        if weights is not None and stretch.start <= record < stretch.stop:
            weights[record - stretch.start] = 0
        tape = (*self.tape, Scored(stretch.stop - stretch.start, outputs, weights, stretch.roles))
        return (
            Guard(driver, self.wanted, risk, self.judged, stretch.stop, watch, tape, self.scale, gauges),
            alarm,
            broken,
        )

    def _look(
        self,
        feed: Feed,
        decisions: list[Decision],
        alarm: Alarm | None = None,
        broken: Mapping[int, str] | None = None,
        entering: Sequence[Proposal[Model]] = (),
        risks: tuple[Risk, Risk] | None = None,
        reweigh: bool = False,
    ) -> "Guard":
        """Judge the tape, unless a heavier weight has voided it. The risk moves before any new duel opens."""
        review = Review(self, feed, decisions)
        review.heed(alarm, promoted=not reweigh and review.judge(broken or {}))
        review.rescale(bool(alarm or entering or risks), risks, reweigh)
        review.let_in(entering)
        parts = review.driver, review.wanted, review.risk, self.scored, self.scored, review.watch
        return Guard(*parts, (), self.scale, review.gauges)


def _watched(watch: Watch, stretch: Stretch, risk: Risk, driver: Driver[Model]) -> tuple[Watch, Alarm | None]:
    """Show the watch the first row of each unit."""
    firsts = slice(None) if stretch.roles is None else stretch.roles == OPENS
    positions = np.arange(stretch.start, stretch.stop)[firsts]

    def errors(model: Model) -> Floats:
        return stretch.errors(model, risk)[:, firsts]

    try:
        return watch.shown(errors, positions)
    except REFUSALS:  # an older model may refuse what the served one takes
        return watch.handed_to(driver.served, overlap=0).shown(errors, positions)

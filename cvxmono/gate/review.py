"""One look of a guard, in its four steps: judge the tape, heed the alarm, move the risk, and let challengers in."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..data.tables.arrays import Floats
from .feed import Feed, Replay
from .record.decision import Decision
from .referee.alarm import Alarm, Watch
from .rules.driver import Driver, Proposal
from .scoring.risks import Risk
from .scoring.scorer import Model

KEPT_GAUGES = 200  # the fewest of each model's that outlast an alarm


class Review:
    """Holds the parts of a guard that a look may change, and adds what it rules to `decisions`.

    Attributes:
        returning: Challengers whose duels this look has closed through no fault of theirs.
    """

    def __init__(self, guard: Any, feed: Feed, decisions: list[Decision]) -> None:
        self.driver: Driver[Model] = guard.driver
        self.wanted: Risk = guard.wanted
        self.watch: Watch | None = guard.watch
        self.gauges: Mapping[int, Floats] = guard.gauges
        self.risk = feed.risk = guard.risk
        self.rows, feed.scale, self.returning = guard.scored, guard.scale, list[Proposal[Model]]()
        self.feed, self.learner, self.decisions, self.urgent = feed, Replay(guard, feed), decisions, False

    def judge(self, broken: Mapping[int, str]) -> bool:
        """Settle the duels, but for the `broken` ones, and return whether one has won."""
        for serial, note in broken.items():
            self.driver = self.driver.interrupt(self.learner, self.rows, self.decisions, note, [serial])
        before = self.driver
        self.driver = before.decide(self.learner, self.rows, self.decisions, train=False, memory=self.feed.memory)
        if promoted := self.driver.incumbent != before.incumbent:
            # A guest that another has beaten may yet be better than the winner.
            staying = before.incumbent, *self.driver.models
            self.returning = [each for serial, each in before.models.items() if each.guest and serial not in staying]
        return promoted

    def heed(self, alarm: Alarm | None, promoted: bool) -> None:
        """Record an alarm or hand the watch on, and bring the next checkpoint forward if the feed asks for that."""
        served = self.driver.served
        if alarm:
            self._ring(alarm)
        elif self.watch and self.watch.outgrown(served):
            self.watch = self.watch.handed_to(served)
        if (alarm or promoted) and (soon := self.feed.hastened(self.rows, alarm, served)):
            driver = self.driver
            self.driver = replace(driver, checkpoint=min(soon, driver.checkpoint), due=min(soon, driver.due))

    def rescale(self, asked: bool, risks: tuple[Risk, Risk] | None, reweigh: bool) -> None:
        """Move the risk if it has ceased to suit. That closes all duels, so it waits until one is to open.

        Args:
            asked: Whether an alarm or the user calls for it now.
            risks: Another wanted risk, and its first settings.
            reweigh: Whether the bound on the weights has jumped.
        """
        driver, rows, trains = self.driver, self.rows, self.rows >= self.driver.checkpoint
        self.wanted, risk = risks or (self.wanted, self.risk)
        self.gauges = self.gauges if _alike(risk, self.risk) else {}
        if (asked or trains or self.returning or not self.feed.trains) and driver.incumbent in self.gauges:
            risk = self.wanted.followed(risk, self.gauges[driver.incumbent])
        if risk is self.risk and not reweigh:
            return
        challengers = (each for serial, each in driver.models.items() if serial != driver.incumbent)
        self.returning += [each for each in challengers if each.guest or not trains]
        self.driver = driver.interrupt(self.learner, rows, self.decisions, "the guarded risk changed")
        note = risk.terms + f", weights up to {self.feed.scale.bound:.6g}" * (self.feed.scale.bound != 1)
        self.decisions.append(Decision(driver.proposed, "rescaled", note=note, rows=rows, trained_on=0, risk=risk))
        self.urgent, self.risk, self.feed.risk = risk is not self.risk, risk, risk  # no duel is too soon now

    def let_in(self, entering: Sequence[Proposal[Model]]) -> None:
        """Open duels for these, for those that return, and at a checkpoint for the feed's own."""
        feed, rows = self.feed, self.rows
        entering = [*(replace(each, opened=rows, transformed=True) for each in self.returning), *entering]
        if entering or rows >= self.driver.checkpoint:
            feed.live, urgent = list(self.driver.models.values()), feed.urgent or self.urgent
            self.driver = self.driver.decide(
                self.learner, rows, self.decisions, entering, memory=feed.memory, urgent=urgent
            )
        self.gauges = {serial: values for serial, values in self.gauges.items() if serial in self.driver.models}

    def _ring(self, alarm: Alarm) -> None:
        driver, rows, note = self.driver, self.rows, f"the rows changed at about row {alarm.change:,}"
        found = driver.proposed, "alarm", alarm.evidence, alarm.threshold
        self.decisions.append(Decision(*found, note=note, rows=rows, trained_on=0, change=alarm.change))  # type: ignore[arg-type]
        state, level = driver.rule.watched(driver.state, True)
        self.gauges = {key: values[-max(rows - alarm.change, KEPT_GAUGES) :] for key, values in self.gauges.items()}
        self.driver, self.watch = replace(driver, state=state), Watch(driver.served.model, 0, level)


def _alike(one: Risk, other: Risk) -> bool:
    """Whether two risks have the same gauges, as they do if only their caps differ."""
    return one is other or (type(one) is type(other) and vars(one) | {"cap": 0} == vars(other) | {"cap": 0})

"""Algorithm 1: at each checkpoint propose a model from the rows so far, ask a rule, and record the decision."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol, TypeVar

from ...data.tables.arrays import as_number
from ...errors import InputError, SolverError
from ...storage import Stored
from ..record.decision import Decision
from ..record.history import History
from .losses import Comparison, Losses
from .rule import NOBODY, Look, Rule, Ruling

Model = TypeVar("Model")


@dataclass(frozen=True)
class Proposal(Stored, Generic[Model], record="proposal", version=2):
    """A frozen model, the number of rows behind it, the certificate of its fit, and a name for the record.

    Attributes:
        transformed: Whether the certificate is about other rows than those of the stream.
        guest: Whether the model came from outside.
        opened: The row count at which its training rows end, or at which a guest came. None means `trained_on`.
    """

    model: Model
    trained_on: int
    certificate: Any = None
    label: Any = None
    transformed: bool = False
    guest: bool = False
    opened: int | None = None


class Learner(Protocol[Model]):
    """Holds the rows; trains and scores models on them. Subclass it to inherit the last two methods."""

    def propose(self, rows: int, ball: Any) -> Sequence[Proposal[Model]]:
        """Train challengers on the first `rows` rows, over the rule's ball if it has one."""

    def losses(self, model: Model, start: int, stop: int) -> Losses:
        """Score a model on the rows from `start` up to `stop`."""

    def compare(self, challenger: Model, incumbent: Model, rows: int) -> Comparison:
        """Sum up two models on the first `rows` rows."""
        return Comparison.of(self.losses(challenger, 0, rows), self.losses(incumbent, 0, rows))

    def next_checkpoint(self, rows: int) -> int | None:
        """After a checkpoint: the row count of the next, or None to follow the driver's schedule."""
        return None


@dataclass(frozen=True)
class Geometric:
    """Checkpoints that grow by a factor; a factor of 1 means every row."""

    growth: float = 1.25

    def __post_init__(self) -> None:
        as_number(self.growth, "The growth of the checkpoints", low=1)

    def __call__(self, rows: int) -> int:
        return max(rows + 1, math.ceil(rows * self.growth))


@dataclass(frozen=True)
class Driver(Stored, Generic[Model], record="driver", version=2):
    """The state of one run. `advance` returns a new driver, so an error or Ctrl-C leaves this one as it was."""

    rule: Rule[Any]
    schedule: Callable[[int], int]
    state: Any
    models: Mapping[int, Proposal[Model]]
    incumbent: int
    proposed: int
    checkpoint: int
    due: int
    history: History

    @classmethod
    def begin(
        cls,
        rule: Rule[Any],
        first: Proposal[Model],
        checkpoint: int,
        schedule: Callable[[int], int],
        *,
        before: Sequence[Decision] = (),
        risk: Any = None,
    ) -> "Driver[Model]":
        """Serve `first`, and hold the first checkpoint at `checkpoint` rows. `before` are fits that failed."""
        started = replace(_record(Ruling(0, "started"), None, first), rule=rule, risk=risk)
        return cls(
            rule, schedule, rule.start(), {0: first}, 0, 1, checkpoint, checkpoint, History().plus([*before, started])
        )

    @property
    def served(self) -> Proposal[Model]:
        """The model in service."""
        return self.models[self.incumbent]

    def advance(self, learner: Learner[Model], rows: int) -> "Driver[Model]":
        """Take every decision that falls due within the first `rows` rows. A `SolverError` is recorded as a failure."""
        driver, decisions = self, list[Decision]()
        while driver.due <= rows:
            driver = driver.decide(learner, driver.due, decisions)
        return driver.noting(decisions)

    def noting(self, decisions: Sequence[Decision]) -> "Driver[Model]":
        """The driver with these decisions in its history."""
        return replace(self, history=self.history.plus(decisions)) if decisions else self

    def decide(
        self,
        learner: Learner[Model],
        rows: int,
        decisions: list[Decision],
        entering: Sequence[Proposal[Model]] = (),
        train: bool = True,
        **hints: Any,
    ) -> "Driver[Model]":
        """One look, which adds to `decisions`. Challengers are `entering`, and at a checkpoint the learner's too.

        The `hints` are further fields of the `Look`.
        """
        rule, state, checkpoint, entering = self.rule, self.state, self.checkpoint, list(entering)
        look = self._look(learner, rows, self.models, {}, hints)
        if train and rows >= checkpoint:
            try:
                state, refusal = rule.screen(state, look)
                if refusal is None:
                    entering += learner.propose(rows, rule.training_ball(rows))
            except SolverError as error:
                refusal = Ruling(NOBODY, "failed", note=str(error))
            if refusal is not None:
                decisions.append(Decision(**vars(refusal), rows=rows, trained_on=rows, opened=rows))
            checkpoint = learner.next_checkpoint(rows) or self.schedule(rows)
            if not (checkpoint > rows and checkpoint == int(checkpoint)):
                raise InputError(f"The schedule must return a whole number above {rows}, but gave {checkpoint}.")

        entrants = dict(enumerate(entering, self.proposed))
        models = {**self.models, **entrants}
        state, rulings = rule.step(state, self._look(learner, rows, models, entrants, hints) if entrants else look)
        return self._after(state, rulings, models, rows, decisions, int(checkpoint), len(entrants))

    def interrupt(
        self, learner: Learner[Model], rows: int, decisions: list[Decision], note: str, only: Sequence[int] = ()
    ) -> "Driver[Model]":
        """Reject every waiting challenger, or `only` some."""
        look = self._look(learner, rows, self.models, {}, {})
        state, rulings = self.rule.interrupt(self.state, look, note, only or self.rule.waiting(self.state))
        return self._after(state, rulings, self.models, rows, decisions, self.checkpoint, 0)

    def _look(
        self,
        learner: Learner[Model],
        rows: int,
        models: Mapping[int, Proposal[Model]],
        entrants: Mapping[int, Proposal[Model]],
        hints: Mapping[str, Any],
    ) -> Look:
        trained = [each for each in entrants.values() if not each.guest and each.opened is not None]
        return Look(
            rows,
            self.incumbent,
            tuple(entrants),
            lambda serial, start: learner.losses(models[serial].model, start, rows),
            lambda serial: learner.compare(models[serial].model, self.served.model, rows),
            max(rows - trained[-1].trained_on, 0) if trained else 0,
            [serial for serial, each in entrants.items() if each.guest],
            **hints,
        )

    def _after(
        self,
        state: Any,
        rulings: Sequence[Ruling],
        models: Mapping[int, Proposal[Model]],
        rows: int,
        decisions: list[Decision],
        checkpoint: int,
        entered: int,
    ) -> "Driver[Model]":
        decisions.extend(_record(ruling, rows, models[ruling.challenger]) for ruling in rulings)
        incumbent = next((ruling.challenger for ruling in rulings if ruling.verdict == "promoted"), self.incumbent)
        models = {serial: models[serial] for serial in (incumbent, *self.rule.waiting(state))}
        due = int(min(checkpoint, self.rule.next_look(state, rows) or checkpoint))
        counts = incumbent, self.proposed + entered, checkpoint, due
        return Driver(self.rule, self.schedule, state, models, *counts, self.history)


def _record(ruling: Ruling, rows: int | None, proposal: Proposal[Any]) -> Decision:
    opened = proposal.trained_on if proposal.opened is None else proposal.opened
    return Decision(
        **vars(ruling),
        rows=opened if rows is None else rows,
        trained_on=proposal.trained_on,
        opened=opened,
        fit_certificate=proposal.certificate,
        transformed=proposal.transformed,
        label=proposal.label,
    )

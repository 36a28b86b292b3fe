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
class Proposal(Stored, Generic[Model], record="proposal", version=3):
    """A frozen model, the number of rows behind it, the certificate of its fit, and a name for the record.

    Attributes:
        transformed: Whether the certificate is about other rows than those of the stream.
        guest: Whether the model came from outside.
        opened: The row count at which its duel opened. None means `trained_on`.
        training: The positions at which its training rows start and stop, if they are rows of the stream.
    """

    model: Model
    trained_on: int
    certificate: Any = None
    label: Any = None
    transformed: bool = False
    guest: bool = False
    opened: int | None = None
    training: tuple[int, int] | None = None


class Learner(Protocol[Model]):
    """Holds the rows; trains and scores models on them. Subclass it to inherit the last method."""

    def propose(self, rows: int, ball: Any) -> Sequence[Proposal[Model]]:
        """Train challengers on the first `rows` rows, over the rule's ball if it has one."""

    def losses(self, model: Model, start: int, stop: int) -> Losses:
        """Score a model on the rows from `start` up to `stop`."""

    def compare(self, challenger: Model, incumbent: Model, rows: int) -> Comparison:
        """Sum up two models on the first `rows` rows."""
        return Comparison.of(self.losses(challenger, 0, rows), self.losses(incumbent, 0, rows))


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
        started = replace(record(Ruling(0, "started"), None, first), rule=rule, risk=risk)
        return cls(
            rule=rule,
            schedule=schedule,
            state=rule.start(),
            models={0: first},
            incumbent=0,
            proposed=1,
            checkpoint=checkpoint,
            due=checkpoint,
            history=History().plus([*before, started]),
        )

    @property
    def served(self) -> Proposal[Model]:
        """The model in service."""
        return self.models[self.incumbent]

    def advance(self, learner: Learner[Model], rows: int) -> "Driver[Model]":
        """Take every decision that falls due within the first `rows` rows. A `SolverError` is recorded as a failure."""
        driver, decisions = self, list[Decision]()
        while driver.due <= rows:
            driver = driver._look(learner, decisions)
        return replace(driver, history=driver.history.plus(decisions)) if decisions else driver

    def _look(self, learner: Learner[Model], decisions: list[Decision]) -> "Driver[Model]":
        """The look that is due, which adds to `decisions`. At a checkpoint the learner proposes challengers."""
        rule = self.rule
        rows = self.due
        state = self.state
        checkpoint = self.checkpoint
        entrants: dict[int, Proposal[Model]] = {}
        if rows >= checkpoint:
            try:
                state, refusal = rule.screen(state, self._view(learner, entrants))
                if refusal is None:
                    entrants = dict(enumerate(learner.propose(rows, rule.training_ball(rows)), self.proposed))
            except SolverError as error:
                refusal = Ruling(NOBODY, "failed", note=str(error))
            if refusal is not None:
                decisions.append(Decision(**vars(refusal), rows=rows, trained_on=rows, opened=rows))
            checkpoint = self.schedule(rows)
            if not (checkpoint > rows and checkpoint == int(checkpoint)):
                raise InputError(f"The schedule must return a whole number above {rows}, but gave {checkpoint}.")

        state, rulings = rule.step(state, self._view(learner, entrants))
        models = {**self.models, **entrants}
        decisions.extend(record(ruling, rows, models[ruling.challenger]) for ruling in rulings)
        incumbent = next((ruling.challenger for ruling in rulings if ruling.verdict == "promoted"), self.incumbent)
        return Driver(
            rule=rule,
            schedule=self.schedule,
            state=state,
            models={serial: models[serial] for serial in (incumbent, *rule.waiting(state))},
            incumbent=incumbent,
            proposed=self.proposed + len(entrants),
            checkpoint=int(checkpoint),
            due=int(min(checkpoint, rule.next_look(state, rows) or checkpoint)),
            history=self.history,
        )

    def _view(self, learner: Learner[Model], entrants: Mapping[int, Proposal[Model]]) -> Look:
        models = {**self.models, **entrants}
        return Look(
            rows=self.due,
            incumbent=self.incumbent,
            entrants=tuple(entrants),
            losses=lambda serial, start: learner.losses(models[serial].model, start, self.due),
            compare=lambda serial: learner.compare(models[serial].model, self.served.model, self.due),
        )


def record(ruling: Ruling, rows: int | None, proposal: Proposal[Any]) -> Decision:
    """A ruling on a model as the history holds it. With no `rows` it falls where the model was frozen."""
    opened = proposal.trained_on if proposal.opened is None else proposal.opened
    return Decision(
        **vars(ruling),
        rows=opened if rows is None else rows,
        trained_on=proposal.trained_on,
        opened=opened,
        fit_certificate=proposal.certificate,
        transformed=proposal.transformed,
        label=proposal.label,
        training=proposal.training,
    )

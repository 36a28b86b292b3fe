"""Algorithm 1: at each checkpoint propose a model from the rows so far, ask a rule, and record the decision."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol, TypeVar

from ..data.arrays import as_number
from ..errors import InputError, SolverError
from ..storage import Stored
from .history import Decision, History
from .losses import Comparison, Losses
from .rule import NOBODY, Look, Rule, Ruling

Model = TypeVar("Model")


@dataclass(frozen=True)
class Proposal(Stored, Generic[Model], record="proposal"):
    """A frozen model, the number of rows behind it, the certificate of its fit, and a name for the record."""

    model: Model
    trained_on: int
    certificate: Any = None
    label: Any = None


class Learner(Protocol[Model]):
    """Holds the rows; trains and scores models on them. Subclass it to inherit `compare`."""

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
class Driver(Stored, Generic[Model], record="driver"):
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
        cls, rule: Rule[Any], first: Proposal[Model], checkpoint: int, schedule: Callable[[int], int]
    ) -> "Driver[Model]":
        """Serve `first`, and hold the first checkpoint at `checkpoint` rows."""
        started = _record(Ruling(0, "started"), first.trained_on, first)
        return cls(rule, schedule, rule.start(), {0: first}, 0, 1, checkpoint, checkpoint, History([started]))

    @property
    def served(self) -> Proposal[Model]:
        """The model in service."""
        return self.models[self.incumbent]

    def advance(self, learner: Learner[Model], rows: int) -> "Driver[Model]":
        """Take every decision that falls due within the first `rows` rows. A `SolverError` is recorded as a failure."""
        driver, decisions = self, list[Decision]()
        while driver.due <= rows:
            driver = driver._decide(learner, decisions)
        return replace(driver, history=History([*self.history, *decisions])) if decisions else driver

    def _decide(self, learner: Learner[Model], decisions: list[Decision]) -> "Driver[Model]":
        rule, state, rows, checkpoint = self.rule, self.state, self.due, self.checkpoint
        models, entrants = dict(self.models), dict[int, Proposal[Model]]()

        def look() -> Look:
            return Look(
                rows,
                self.incumbent,
                tuple(entrants),
                lambda serial, start: learner.losses(models[serial].model, start, rows),
                lambda serial: learner.compare(models[serial].model, self.served.model, rows),
            )

        if rows == checkpoint:
            checkpoint = self.schedule(rows)
            if not (checkpoint > rows and checkpoint == int(checkpoint)):
                raise InputError(f"The schedule must return a whole number above {rows}, but gave {checkpoint}.")
            try:
                state, refusal = rule.screen(state, look())
                if refusal is None:
                    entrants.update(enumerate(learner.propose(rows, rule.training_ball(rows)), self.proposed))
            except SolverError as error:
                refusal = Ruling(NOBODY, "failed", note=str(error))
            if refusal is not None:
                decisions.append(Decision(**vars(refusal), rows=rows, trained_on=rows))

        models.update(entrants)
        state, rulings = rule.step(state, look())
        decisions.extend(_record(ruling, rows, models[ruling.challenger]) for ruling in rulings)
        incumbent = next((ruling.challenger for ruling in rulings if ruling.verdict == "promoted"), self.incumbent)

        return replace(
            self,
            state=state,
            models={serial: models[serial] for serial in (incumbent, *rule.waiting(state))},
            incumbent=incumbent,
            proposed=self.proposed + len(entrants),
            checkpoint=int(checkpoint),
            due=int(min(checkpoint, rule.next_look(state, rows) or checkpoint)),
        )


def _record(ruling: Ruling, rows: int, proposal: Proposal[Any]) -> Decision:
    return Decision(
        **vars(ruling),
        rows=rows,
        trained_on=proposal.trained_on,
        fit_certificate=proposal.certificate,
        label=proposal.label,
    )

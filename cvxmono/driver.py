"""Algorithm 1: at each checkpoint propose a model from the rows so far, ask a rule, and record the decision."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from .errors import SolverError
from .history import Decision, History
from .rules.base import Look, Losses, Rule, Ruling

Model = TypeVar("Model")


@dataclass(frozen=True)
class Proposal(Generic[Model]):
    """A frozen model, the number of rows behind it, and the certificate of its fit if it has one."""

    model: Model
    trained_on: int
    certificate: Any = None


class Learner(Protocol[Model]):
    """Holds the rows; trains and scores models on them."""

    def propose(self, rows: int, radius: float | None) -> Sequence[Proposal[Model]]:
        """Train challengers on the first `rows` rows. A `SolverError` is recorded as a failure."""

    def losses(self, model: Model, start: int, stop: int) -> Losses:
        """Score a model on the rows from `start` up to `stop`."""


@dataclass(frozen=True)
class Geometric:
    """Checkpoints that grow by a factor; a factor of 1 means every row."""

    growth: float = 1.25

    def __call__(self, rows: int) -> int:
        return max(rows + 1, math.ceil(rows * self.growth))


@dataclass(frozen=True)
class Driver(Generic[Model]):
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
        """Take every decision that falls due within the first `rows` rows."""
        driver, decisions = self, list[Decision]()
        while driver.due <= rows:
            driver = driver._decide(learner, decisions)
        return replace(driver, history=History([*self.history, *decisions])) if decisions else driver

    def _decide(self, learner: Learner[Model], decisions: list[Decision]) -> "Driver[Model]":
        rows, checkpoint, entrants = self.due, self.checkpoint, {}
        if rows == checkpoint:
            checkpoint = self.schedule(rows)
            try:
                entrants = dict(enumerate(learner.propose(rows, self.rule.radius(rows)), self.proposed))
            except SolverError as error:
                decisions.append(Decision(-1, "failed", note=str(error), rows=rows, trained_on=rows))

        models = {**self.models, **entrants}
        look = Look(rows, self.incumbent, tuple(entrants), partial(_score, learner, models, rows))
        state, rulings = self.rule.step(self.state, look)
        decisions.extend(_record(ruling, rows, models[ruling.challenger]) for ruling in rulings)
        incumbent = next((ruling.challenger for ruling in rulings if ruling.verdict == "promoted"), self.incumbent)

        return replace(
            self,
            state=state,
            models={serial: models[serial] for serial in (incumbent, *self.rule.waiting(state))},
            incumbent=incumbent,
            proposed=self.proposed + len(entrants),
            checkpoint=checkpoint,
            due=min(checkpoint, self.rule.next_look(state, rows) or checkpoint),
        )


def _score(
    learner: Learner[Model], models: Mapping[int, Proposal[Model]], stop: int, serial: int, start: int
) -> Losses:
    return learner.losses(models[serial].model, start, stop)


def _record(ruling: Ruling, rows: int, proposal: Proposal[Any]) -> Decision:
    return Decision(**vars(ruling), rows=rows, trained_on=proposal.trained_on, fit_certificate=proposal.certificate)

"""The whole state of a monotone estimator. Each step returns a new stream, so a failure leaves the old one intact."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.dummy import DummyClassifier, DummyRegressor
from tqdm import tqdm

from ...data.tables.arrays import Indices
from ...errors import InputError
from ...gate.guard import Guard
from ...gate.record.history import History
from ...gate.referee.alarm import Watch
from ...gate.rules.driver import Proposal
from ...gate.scoring.risks import Risk
from ...gate.scoring.scorer import Model
from ...storage import Stored
from ..plan import Plan
from .export import scrubbed
from .opening import Waiting, begin
from .repeats import Memory
from .store import Block, RowStore
from .trainer import Trainer
from .windows import Windows

LONGEST_HISTORY = 1000  # decisions, in a stream with a window


@dataclass(frozen=True, eq=False)
class Stream(Stored, record="stream", version=2):
    """The rows so far and what has been learnt from them.

    Attributes:
        classes: The sorted labels, or None for regression.
        opaque: Whether only the wrapped estimator knows which rows it can take. It then gets copies of them, and
            must score each batch before that is kept.
        state: The guard, once the guarantee has started.
        form: The form of the caller's tables, with none of their cells.
        names: The names of their columns, if they have any.
        windows: None until the first alarm.
        refused: The positions of the rows that the estimator cannot be fitted with.
        sound: The row count of the last fit that succeeded.
        notices: What the caller is to be told of the last step.
    """

    classes: NDArray[Any] | None
    opaque: bool
    rows: RowStore = field(default_factory=RowStore)
    state: Guard | Waiting = field(default_factory=Waiting)
    memory: Memory = field(default_factory=Memory)
    form: Any = None
    names: Any = None
    windows: Windows | None = None
    refused: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    sound: int = 0
    notices: Sequence[str] = ()

    @property
    def guard(self) -> Guard | None:
        """None until the guarantee starts."""
        return self.state if isinstance(self.state, Guard) else None

    @property
    def served(self) -> Proposal[Model]:
        """The model that predicts."""
        served = self.state.driver.served if isinstance(self.state, Guard) else self.state.stand_in
        assert served is not None
        return served

    @property
    def history(self) -> History:
        """Every decision so far."""
        return self.state.driver.history if isinstance(self.state, Guard) else History()

    def extend(self, batch: Block, plan: Plan, whole: bool, progress: bool) -> "Stream":
        """Add a batch and take every decision that falls due. `whole` is as for `begin`."""
        rows, state = self.rows.plus(batch), self.state
        count, queued = rows.count, state.queued if isinstance(state, Waiting) else ()
        slow = progress and (not isinstance(state, Guard) or state.driver.due <= count)
        with tqdm(total=count, initial=self.rows.count, unit="row") if slow else nullcontext() as bar:
            trainer = Trainer(self, rows, plan, bar)
            if isinstance(state, Waiting) and isinstance(state := begin(trainer, state, batch, whole), Guard):
                trainer.sound = state.scored
                if queued:
                    state = state.admit(trainer, [replace(each, opened=state.scored) for each in queued])
            if isinstance(state, Guard):
                if self.opaque and isinstance(state.driver.served.model.estimator, DummyClassifier | DummyRegressor):
                    trainer.rehearse(batch)  # a constant takes any row, and so shows nothing
                # Rows that could fail a later look are scored now, while their batch can still be refused.
                weights = batch.weights if batch.weights is None else batch.weights[batch.offset(state.scored) :]
                state = state.advance(trainer, count, weights, lazy=not self.opaque and state.risk.total)
            if bar is not None:
                bar.update(count - bar.n)
        return self._after(trainer, state).within(plan.window, len(batch.y))

    def step(self, plan: Plan, act: Callable[[Guard, Trainer], Guard] = lambda guard, _: guard) -> "Stream":
        """Score any rows that wait, and then do something with the guard."""
        if not isinstance(self.state, Guard):
            return self
        trainer = Trainer(self, self.rows, plan)
        return self._after(trainer, act(self.state.advance(trainer, self.rows.count), trainer))

    def retrained(self, plan: Plan) -> "Stream":
        """With a checkpoint now, unless a challenger has been trained on just these rows."""

        def act(guard: Guard, trainer: Trainer) -> Guard:
            trainer.urgent = trainer.asked = True
            return replace(guard, driver=replace(guard.driver, checkpoint=guard.scored)).admit(trainer)

        return self if self.sound == self.rows.count else self.step(plan, act)

    def under(self, plan: Plan) -> "Stream":
        """With the plan's risk in force from now on, as a recorded step."""

        def act(guard: Guard, trainer: Trainer) -> Guard:
            recent = trainer.stretch(max(self.rows.first, guard.scored - 2000), guard.scored)
            risk: Risk | None = plan.risk.settled(recent.y, self.classes)
            if risk is None:
                raise InputError(f"The latest targets vary too little to set the scale of {plan.risk}. Give it a cap.")
            return guard.admit(trainer, risks=(plan.risk, risk))

        return self.step(plan, act)

    def corrected(self, rows: Block, plan: Plan) -> "Stream":
        """With stored rows replaced. Their evidence stays as it was first given."""
        stream, positions = self.step(plan), rows.positions
        changed = replace(stream, rows=stream.rows.corrected(rows), refused=np.setdiff1d(self.refused, positions))
        if rows.weights is not None and not rows.weights.all():
            return changed.without(positions[rows.weights == 0], plan)._unproved(int(positions[0]), False)
        return changed._unproved(int(positions[0]), False)

    def without(self, positions: Indices, plan: Plan) -> "Stream":
        """Without some rows, and without the fit certificates that would reveal their targets."""
        stream = self.step(plan)
        stream = replace(stream, rows=stream.rows.without(positions), refused=np.setdiff1d(self.refused, positions))
        return stream._unproved(int(positions.min()), True)

    def within(self, window: int | None, batch: int) -> "Stream":
        """Without what has left the window. Rows that may still be needed for the start stay."""
        if window is None or not isinstance(guard := self.state, Guard):
            return self
        count, history = self.rows.count, guard.driver.history
        rows, memory = self.rows.since(min(count - window, guard.scored)), self.memory.within(count, window, batch)
        if (bounded := history.since(rows.first, LONGEST_HISTORY)) is not history:
            guard = replace(guard, driver=replace(guard.driver, history=bounded))
        return replace(self, rows=rows, memory=memory, state=guard, refused=self.refused[self.refused >= rows.first])

    def _after(self, trainer: Trainer, state: Guard | Waiting) -> "Stream":
        kept = self.classes, self.opaque, trainer.rows, state, self.memory, self.form, self.names
        return Stream(*kept, trainer.windows, trainer.refused, trainer.sound, tuple(trainer.notices))

    def _unproved(self, position: int, scrub: bool) -> "Stream":
        """Drop the history's proofs of the fits that the rows no longer match. `scrub` drops the models' own too."""

        @cache
        def model(old: Model) -> Model:
            return replace(old, estimator=scrubbed(old.estimator)) if scrub else old

        def proposal(old: Proposal[Model]) -> Proposal[Model]:
            if old.guest or (old.opened or old.trained_on) <= position:
                return old
            return replace(old, model=model(old.model), certificate=None)

        if isinstance(state := self.state, Waiting):
            return replace(self, state=replace(state, stand_in=state.stand_in and proposal(state.stand_in)))
        driver, windows = state.driver, self.windows
        past = (replace(each, fit_certificate=None) if each.opened > position else each for each in driver.history)
        driver = replace(driver, history=History(past), models={k: proposal(v) for k, v in driver.models.items()})

        def watching(old: Watch | None) -> Watch | None:
            if old is None:
                return None
            live = any(old.model is each.model for each in driver.models.values())
            return replace(old, model=old.model if live else model(old.model), previous=watching(old.previous))

        if windows is not None:
            rungs = tuple(replace(rung, fit=rung.fit and proposal(rung.fit)) for rung in windows.rungs)
            windows = replace(windows, rungs=rungs)
        state = replace(state, driver=driver, watch=watching(state.watch))
        return replace(self, state=state, windows=windows, sound=min(self.sound, position))

"""Feeds the guard from the store, and trains its challengers. It lives for the length of one call."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.dummy import DummyClassifier, DummyRegressor

from ...data.tables import containers
from ...data.tables.arrays import Indices
from ...data.tables.frames import Specimen
from ...errors import SolverError
from ...gate.feed import Feed
from ...gate.referee.alarm import Alarm
from ...gate.referee.piece import Stretch
from ...gate.rules.driver import Proposal
from ...gate.rules.losses import Losses
from ...gate.scoring.scorer import Model, final_step
from ...gate.units import boundary
from ...solvers.search import expecting_constants
from ..plan import Plan
from ..robust.base import RobustModel
from .store import Block, RowStore, join
from .windows import Windows

REHEARSALS = 50, 2000  # rows; some estimators need many, as a vocabulary with a least count does
SEARCH_FITS = 80  # small fits at one checkpoint, in search of the rows that the estimator refuses
SOUND_ROWS = 300  # that go into each of them


class Trainer(Feed):
    """Its attributes are those of the `Stream`, of which it changes `windows`, `refused` and `sound`."""

    trains = True
    asked = False  # whether the user wants a new challenger now

    def __init__(self, stream: Any, rows: RowStore, plan: Plan, bar: Any = None) -> None:
        self.rows = rows
        self.classes: NDArray[Any] | None = stream.classes
        self.windows: Windows | None = stream.windows
        self.refused: Indices = stream.refused
        self.sound: int = stream.sound
        self.opaque, self.names, self.plan, self.bar = stream.opaque, stream.names, plan, bar
        self.specimen = stream.form if stream.opaque and isinstance(stream.form, Specimen) else None
        # The latest model. One that trains on recent rows alone reads the columns as this did.
        self.earlier = stream.guard.driver.served.model.estimator if stream.opaque and stream.guard else None
        self.memory, self.urgent, self.notices = plan.window, stream.windows is not None, list[str]()

    def stretch(self, start: int, stop: int) -> Stretch:
        block = self.rows.block(start, stop)
        assert block is not None
        # A risk of the user's own may change the rows, as a wrapped estimator may.
        X, y = (block.X, block.y) if self.plan.risk.total else (containers.copy(block.X), block.y.copy())
        return Stretch(start, stop, X, y, block.weights, block.roles, self.opaque)

    def boundary(self, rows: int) -> int:
        for block in self.rows.blocks:
            if block.roles is not None and block.start < rows < block.stop:
                offset = block.offset(rows)
                return rows + boundary(block.roles, offset) - offset
        return rows

    def losses(self, model: Model, start: int, stop: int) -> Losses:
        if self.rows.block(max(start, stop - 1), stop) is None and self.rows.block(start, stop) is None:
            return Losses(np.empty(0))
        losses = super().losses(model, start, stop)
        return replace(losses, divergence=self.plan.divergence(model.estimator)) if self.plan.divergence else losses

    def hastened(self, rows: int, alarm: Alarm | None, served: Proposal[Model]) -> int | None:
        if alarm is not None:
            windows, self.urgent = self.windows or Windows.first(rows, served), True
            self.windows, soon = windows.alarmed(alarm.change, rows, self.first(rows), served.model, self._total)
            return soon
        if self.windows is None:
            return None
        self.windows, self.urgent = replace(self.windows, stirred=rows), True
        return rows if self.windows.can_hurry(rows) else None

    def next_checkpoint(self, rows: int) -> int | None:
        return self.windows.next_checkpoint(rows) if self.windows else None

    def propose(self, rows: int, ball: Any) -> Sequence[Proposal[Model]]:
        if self.bar is not None:
            self.bar.update(max(rows - self.bar.n, 0))
        first, fit = self.first(rows), partial(self._challenger, rows=rows, ball=ball)
        if self.windows is None:
            return [fit(first)]
        live = None if self.asked else [each.model for each in self.live]
        # A few rows from both sides of a change may leave only a constant model, which is no slip of the user's.
        self.windows, entrants = expecting_constants(self.windows.renewed, rows, first, self._total, fit, live)
        return entrants

    def first(self, rows: int) -> int:
        """The first row that may be trained on at this row count."""
        return max(self.rows.first, rows - (self.plan.window or rows))

    def fit(self, block: Block, rows: int, ball: Any = None, *, first: bool = False) -> Proposal[Model]:
        """Train on some rows, and freeze the model at the row count `rows`."""
        given = {"sample_weight": block.weights, "groups": block.groups}
        given["earlier"] = self.earlier if block.start else None
        if self.live and self.windows is None and not self.opaque and 4 * self.live[0].trained_on >= len(block.y):
            given["earlier"] = self.live[0].model.estimator  # the served model, so that chunks cannot matter
        own = block.copy() if self.opaque else block  # a wrapped estimator may change its rows
        if first and self.plan.first is not None:
            estimator = self.plan.first(own.X, own.y)
        else:
            estimator = self.plan.train(own.X, own.y, ball, **{k: v for k, v in given.items() if v is not None})
        if isinstance(estimator, RobustModel) and not self.opaque:
            model = Model(estimator, self.classes, names=self.names, bare=True)
        else:
            model = Model(estimator, self.classes, containers.specimen(block.X))
        self.earlier = estimator if self.opaque and rows else self.earlier
        last = final_step(estimator)
        # A fit on one class within declared bounds is proved on the labels -1 and 1.
        lone = self.classes is not None and not self.plan.free and bool(np.all(block.y == block.y[0]))
        plain = last is estimator and not lone and self.rows.whole and block.at is None
        return Proposal(model, len(block.y), getattr(last, "certificate_", None), None, not plain, opened=rows)

    def constant(self, block: Block, rows: int) -> Proposal[Model]:
        """The best constant model, for when the estimator gives none."""
        constant = DummyRegressor() if self.classes is None else DummyClassifier()
        constant.fit(np.empty((len(block.y), 0)), block.y, block.weights)
        return Proposal(Model(constant, self.classes), len(block.y), opened=rows)

    def rehearse(self, block: Block) -> None:
        """Raise if the estimator cannot take these rows, even when they are repeated and given every label."""
        labels = np.array([0, 1]) if self.classes is None or len(self.classes) < 2 else self.classes
        for size in REHEARSALS:
            order = np.arange(max(len(block.y), size, self.plan.start))
            rows = replace(block.take(order % len(block.y), 0), groups=None if block.groups is None else order)
            try:
                with suppress(SolverError):
                    self.fit(
                        rows if self.classes is None else replace(rows, y=labels[order % len(labels)]), 0, first=True
                    )
                return
            except ValueError:
                if size == REHEARSALS[-1] or len(order) >= REHEARSALS[-1]:
                    raise

    def _challenger(self, start: int, rows: int, ball: Any) -> Proposal[Model]:
        """A refusal is a failed fit. It must not undo the batch, since earlier rows may be at fault."""
        block = self._usable(start, rows)
        try:
            proposal = self.fit(block, rows, ball)
        except ValueError as error:
            if not self.plan.rule.open_ended and not self.opaque:
                raise
            if not len(found := self._search(block)):
                raise SolverError(f"The estimator refused rows {start:,} to {rows:,}: {error}") from error
            self.refused = np.union1d(self.refused, found)
            self.notices.append(
                f"The estimator cannot be fitted with the row(s) at position {', '.join(map(str, found[:5]))}"
                f"{' and others' * (len(found) > 5)}, so challengers leave them out. forget() drops them. {error}"
            )
            try:
                proposal = self.fit(self._usable(start, rows), rows, ball)
            except ValueError as again:
                raise SolverError(f"The estimator refused rows {start:,} to {rows:,}: {again}") from again
        self.sound = rows
        return proposal

    def _usable(self, start: int, rows: int) -> Block:
        block = self.rows.block(start, rows)
        if block is not None and len(self.refused) and (bad := np.isin(block.positions, self.refused)).any():
            block = None if bad.all() else block.take(np.flatnonzero(~bad))
        if block is None:
            raise SolverError("No rows are left to train on.")
        return block

    def _search(self, block: Block) -> Indices:
        """Find refused rows among those since the last good fit, by halving. Each trial adds some rows of that fit."""
        cut, found = block.offset(self.sound), list[int]()
        if not (self.opaque and 0 < cut < len(block.y)):
            return np.array(found, np.intp)
        sound = block.take(np.unique(np.linspace(0, cut - 1, SOUND_ROWS).astype(np.intp)))
        suspects = [slice(cut, len(block.y))] if self._takes(sound) else []
        for _ in range(SEARCH_FITS):
            if suspects and not self._takes(join([sound, block.take(span := suspects.pop())])):
                middle = (span.start + span.stop) // 2
                if middle == span.start:
                    found.append(block.positions[middle])
                else:
                    suspects += [slice(middle, span.stop), slice(span.start, middle)]
        return np.array(found, np.intp)

    def _takes(self, block: Block) -> bool:
        try:
            self.fit(block, 0)
        except (ValueError, SolverError) as error:
            return isinstance(error, SolverError)
        return True

    def _total(self, model: Model, start: int, stop: int) -> float:
        """A window's loss in the risk's usual units, which do not change with its cap."""
        try:
            return self.risk.scale * float(self.losses(model, start, stop).values.sum())
        except (ValueError, TypeError, KeyError):
            return self.risk.scale * (stop - start)

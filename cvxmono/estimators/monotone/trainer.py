"""Fits and scores models on the stored rows. It lives for the length of one call."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.dummy import DummyClassifier, DummyRegressor

from ...data.identity.units import boundary
from ...data.tables import containers
from ...data.tables.arrays import Indices
from ...display import listed
from ...errors import SolverError
from ...gate.referee.entrants import Model
from ...gate.referee.piece import Piece, SegmentCodes
from ...gate.rules.driver import Proposal
from ...gate.scoring.answers import Answers
from ...gate.scoring.boosters import errors_as_refusals, library_of
from ...gate.scoring.objectives import final_step, innermost
from ...gate.scoring.scorer import Scorer, labels_of
from ..plan import Plan
from ..robust.base import RobustModel
from .store import Block, RowStore, join

REHEARSALS = 50, 2000  # rows; some estimators need many, as a vocabulary with a least count does
SEARCH_FITS = 80  # small fits for one challenger, in search of the rows that the estimator refuses
ACCEPTED_ROWS = 300  # of an earlier fit, that go into each of them


@dataclass(eq=False)
class Trainer:
    """Its fields are those of the `Stream`, of which it changes `refused` and `fitted_to`.

    Attributes:
        earlier: The latest model. One that is trained on recent rows alone reads the columns as this did.
        notices: What the user is to be told.
    """

    plan: Plan
    rows: RowStore
    classes: NDArray[Any] | None
    wrapped: bool
    names: Any
    refused: Indices
    fitted_to: int
    earlier: Any = None
    notices: list[str] = field(default_factory=list)

    def boundary(self, rows: int) -> int:
        """The first row count from this one on that does not cut a unit."""
        for block in self.rows.blocks:
            if block.roles is not None and block.start < rows < block.stop:
                offset = block.offset(rows)
                return rows + boundary(block.roles, offset) - offset
        return rows

    def piece(self, block: Block, wider: Any = None) -> Piece:
        """Some rows as the referee sees them. Where rows are forgotten, it is shorter than their span."""
        count = len(block.y)
        return Piece(
            start=block.start,
            stop=block.start + count,
            answers=Answers(block.X, block.y, self.classes, wider),
            rows=slice(0, count),
            batch_start=block.start,
            weights=block.weights,
            roles=block.roles,
            segments=SegmentCodes.of(block.segments),
        )

    def check(self, model: Model, block: Block) -> None:
        """Raise if a model cannot take these rows."""
        self.piece(block).answers.check(model.model, [self.plan.risk.method])

    def fit(self, block: Block, rows: int, ball: Any = None, *, first: bool = False, like: Any = None) -> Model:
        """Train on some rows, and freeze the model at the row count `rows`. It may start from a `like` one."""
        X, y = block.X, block.y
        if self.wrapped:  # which may change its rows
            X, y = containers.copy(X), y.copy()
        labels = None
        if self.classes is not None and library_of(innermost(self.plan.base)) == "xgboost":
            labels, y = np.unique(y, return_inverse=True)  # it takes only the labels 0, 1, ..., with none left out
        if first and self.plan.first is not None:
            estimator = self.plan.first(X, y)
        else:
            with errors_as_refusals():
                estimator = self.plan.train(X, y, ball, **self._extras(block, like))
        if self.wrapped and rows:
            self.earlier = estimator

        last = final_step(estimator)
        # A fit on one class within declared bounds is proved on the labels -1 and 1.
        lone = self.classes is not None and not self.plan.free and bool(np.all(block.y == block.y[0]))
        on_stored_rows = last is estimator and not lone and self.rows.whole and block.at is None
        return Proposal(
            self._scorer(estimator, block, labels),
            trained_on=len(block.y),
            certificate=getattr(last, "certificate_", None),
            transformed=not on_stored_rows,
            opened=rows,
            training=(block.start, block.stop),
        )

    def constant(self, block: Block, rows: int) -> Model:
        """The best constant model, for when the estimator gives none."""
        constant = DummyRegressor() if self.classes is None else DummyClassifier()
        constant.fit(np.empty((len(block.y), 0)), block.y, block.weights)
        scorer = Scorer(constant, self.classes, labels_of(constant, None))
        return Proposal(scorer, len(block.y), opened=rows, training=(block.start, block.stop))

    def rehearse(self, block: Block) -> None:
        """Raise if the estimator cannot take these rows, even when they are repeated and their targets vary."""
        for size in REHEARSALS:
            order = np.arange(max(len(block.y), size, self.plan.start))
            rows = replace(block.take(order % len(block.y), 0), groups=None if block.groups is None else order)
            if self.classes is not None:
                labels = np.array([0, 1]) if len(self.classes) < 2 else self.classes
                rows = replace(rows, y=labels[order % len(labels)])
            elif not rows.y.any():
                rows = replace(rows, y=1.0 + order % 2)  # a model of counts has no fit to zeros alone
            try:
                with suppress(SolverError):
                    self.fit(rows, 0, first=True)
                return
            except ValueError:
                if len(order) >= REHEARSALS[-1]:
                    raise

    def challenger(self, start: int, stop: int, ball: Any = None, like: Any = None) -> Model:
        """A model of some rows. A refusal is a `SolverError`, as earlier rows may be at fault and not the batch."""
        block = self._usable(start, stop)
        try:
            model = self.fit(block, stop, ball, like=like)
        except ValueError as error:
            if self.plan.terms is None and not self.wrapped:
                raise
            refused = self._refused_rows(block)
            if not len(refused):
                raise _refusal(block, error) from error
            self._leave_out(refused, error)
            try:
                model = self.fit(self._usable(start, stop), stop, ball)
            except ValueError as again:
                raise _refusal(block, again) from again
        self.fitted_to = stop
        return model

    def _extras(self, block: Block, like: Any) -> dict[str, Any]:
        """What a fit gets beside its rows."""
        if not self.plan.free:
            return {}
        earlier = like
        if self.wrapped:
            earlier = self.earlier if block.start else None
        extras = {"sample_weight": block.weights, "groups": block.groups, "earlier": earlier}
        return {name: value for name, value in extras.items() if value is not None}

    def _scorer(self, estimator: Any, block: Block, labels: NDArray[Any] | None) -> Scorer:
        coded = labels is not None
        if self.classes is not None and not coded:
            labels = labels_of(estimator, self.classes)
        if isinstance(estimator, RobustModel) and not self.wrapped:
            return Scorer(estimator, self.classes, labels, names=self.names, bare=True)
        return Scorer(estimator, self.classes, labels, containers.form_of(block.X), coded=coded)

    def _usable(self, start: int, stop: int) -> Block:
        block = self.rows.block(start, stop)
        if block is not None and len(self.refused) and (bad := np.isin(block.positions, self.refused)).any():
            block = None if bad.all() else block.take(np.flatnonzero(~bad))
        if block is None:
            raise SolverError("No rows are left to train on.")
        return block

    def _leave_out(self, positions: Indices, error: ValueError) -> None:
        self.refused = np.union1d(self.refused, positions)
        self.notices.append(
            f"The estimator cannot be fitted with the row(s) at position {listed(positions, 5)}, "
            f"so challengers leave them out. forget() drops them. {error}"
        )

    def _refused_rows(self, block: Block) -> Indices:
        """Find them among the rows since the last good fit, by halving. Each trial adds some rows of that fit."""
        cut, found = block.offset(self.fitted_to), list[int]()
        if not (self.wrapped and 0 < cut < len(block.y)):
            return np.array(found, np.intp)
        accepted = block.take(np.unique(np.linspace(0, cut - 1, ACCEPTED_ROWS).astype(np.intp)))
        suspects = [slice(cut, len(block.y))] if self._takes(accepted) else []
        for _ in range(SEARCH_FITS):
            if suspects and not self._takes(join([accepted, block.take(span := suspects.pop())])):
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


def _refusal(block: Block, error: ValueError) -> SolverError:
    cause = containers.without_cells(str(error), block.X)
    return SolverError(f"The estimator refused rows {block.start:,} to {block.stop:,}: {cause}")

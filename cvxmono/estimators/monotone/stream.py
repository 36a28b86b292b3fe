"""The whole state of a monotone estimator. `extend` returns a new stream, so a failure leaves the old one intact."""

from bisect import bisect_left
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.utils import _safe_indexing
from tqdm import tqdm

from ...data import frames
from ...errors import SolverError
from ...gate.betting import Betting
from ...gate.driver import Driver, Learner, Proposal
from ...gate.history import Decision, History
from ...gate.losses import Losses
from ...gate.planner import futility
from ...gate.risks import Risk
from ...gate.rule import NOBODY
from ...storage import Stored
from ..plan import Plan
from .frozen import Model
from .store import Block, RowStore


@dataclass(frozen=True, eq=False)
class Stream(Stored, record="stream"):
    """The rows so far and what has been learnt from them.

    Attributes:
        classes: The sorted labels, or None for regression.
        opaque: Whether only the wrapped estimator knows which rows it can take. It then gets copies of them, and
            must score each batch before that is kept.
        risk: The guarded risk, fixed when the guarantee starts.
        driver: None until the guarantee starts.
        stand_in: The model that predicts until then.
        commonest: The commonest target, while the start waits for others.
        refusal: Why the stand-in is a constant, if the estimator refused so few rows.
    """

    classes: NDArray[Any] | None
    opaque: bool
    rows: RowStore
    risk: Risk | None = None
    driver: Driver[Model] | None = None
    stand_in: Proposal[Model] | None = None
    commonest: Any = None
    refusal: str = ""

    @property
    def served(self) -> Proposal[Model]:
        """The model that predicts."""
        served = self.stand_in if self.driver is None else self.driver.served
        assert served is not None
        return served

    @property
    def history(self) -> History:
        """Every decision so far."""
        return History() if self.driver is None else self.driver.history

    @property
    def futility(self) -> str:
        """Why a rule that judges on training rows could not have promoted anything so far, or ""."""
        if self.driver is None or isinstance(self.driver.rule, Betting) or self.history.promotions:
            return ""
        return futility(self.driver.rule, self.history[-1].rows)

    def extend(self, batch: Block, classes: NDArray[Any] | None, plan: Plan, progress: bool) -> "Stream":
        """Add a batch and take every decision that falls due."""
        if plan.check is not None:
            plan.check(batch.X, batch.y)
        stream = replace(self, classes=classes, rows=self.rows.plus(batch))
        if stream.driver is None:
            stream = _Trainer(stream, plan).begin(batch)
        if stream.driver is not None and stream.driver.due <= stream.rows.count:
            with tqdm(total=stream.rows.count, initial=self.rows.count, unit="row", disable=not progress) as bar:
                driver = stream.driver.advance(_Trainer(stream, plan, bar), stream.rows.count)
                bar.update(stream.rows.count - bar.n)
            stream = replace(stream, driver=driver)
        if stream.risk is not None and (stream.opaque or not stream.risk.total):
            _Trainer(stream, plan).probe(batch)
        return stream

    def between(self, start: int, stop: int) -> tuple[Any, NDArray[Any]]:
        """The rows from `start` up to `stop`, safe to hand to the estimator."""
        X, y = self.rows.between(start, stop)
        return (X.copy(), y.copy()) if self.opaque else (X, y)

    def losses(self, model: Model, start: int, stop: int) -> Losses:
        """Score a model on the rows from `start` up to `stop`."""
        assert self.risk is not None
        try:
            return Losses(self.risk.losses(model, *self.between(start, stop)))
        except ValueError as error:
            if "unknown categor" in str(error):
                error.add_note("Later rows bring new categories: use cvxmono.TableEncoder, or set handle_unknown.")
            raise


@dataclass(frozen=True)
class _Trainer(Learner[Model]):
    """The driver's learner, for the length of one call."""

    stream: Stream
    plan: Plan
    bar: Any = None

    def propose(self, rows: int, ball: Any) -> list[Proposal[Model]]:
        self.bar.update(max(rows - self.bar.n, 0))
        X, y = self.stream.between(0, rows)
        try:
            return [self._fit_or_fail(self.plan.train, X, y, ball)]
        except ValueError as error:
            error.add_note(
                f"This refit was on the first {rows:,} rows. If earlier batches are at fault, set another estimator "
                "with set_params, or take the rows from rows_seen() and start again."
            )
            raise

    def losses(self, model: Model, start: int, stop: int) -> Losses:
        return self.stream.losses(model, start, stop)

    def begin(self, batch: Block) -> Stream:
        """Start the guarantee if the rows now allow it, and otherwise keep a stand-in."""
        stream, start, count = self.stream, self.plan.start, self.stream.rows.count
        if stream.commonest is not None and np.all(batch.y == stream.commonest):
            if stream.opaque:
                self._rehearse(batch)
            return stream

        y = stream.rows.between(0, count)[1]
        # Doubling first keeps the search within twice the rows that it takes.
        enough = start
        while enough < count and self._risk(y[:enough]) is None:
            enough *= 2
        rows = bisect_left(range(min(enough, count) + 1), True, start, key=lambda k: self._risk(y[:k]) is not None)
        if start <= rows <= count:
            first, failures = self._first(rows)
            driver = Driver.begin(self.plan.rule, first, self.plan.schedule(rows), self.plan.schedule, before=failures)
            return replace(stream, risk=self._risk(y[:rows]), driver=driver, stand_in=None, commonest=None, refusal="")

        if count < start:
            return self._stand_in(count, batch)
        values, counts = np.unique(y, return_counts=True)
        commonest = values[counts.argmax()]
        rows = int(np.max(np.flatnonzero(y != commonest) + 1, initial=start))
        return replace(self._stand_in(rows, batch), commonest=commonest)

    def probe(self, batch: Block) -> None:
        """Raise now for rows that would otherwise fail every later look, long after their batch was accepted."""
        model, count = self.stream.served.model, self.stream.rows.count
        if isinstance(model.estimator, DummyClassifier | DummyRegressor):
            self._rehearse(batch)
        self.losses(model, count - len(batch.y), count)

    def _risk(self, y: NDArray[Any]) -> Risk | None:
        """The guarded risk, if these first targets are varied enough to start on."""
        return None if self._one_class(y) else self.plan.risk.settled(y, self.stream.classes)

    def _one_class(self, y: NDArray[Any]) -> bool:
        return self.stream.classes is not None and self.plan.first is None and bool(np.all(y == y[0]))

    def _first(self, rows: int) -> tuple[Proposal[Model], list[Decision]]:
        X, y = self.stream.between(0, rows)
        try:
            return self._fit_or_fail(self._train_first, X, y), []
        except SolverError as error:
            return self._constant(X, y), [
                Decision(NOBODY, "failed", note=str(error), rows=rows, trained_on=rows, opened=rows)
            ]
        except ValueError as error:
            error.add_note(f"The first model is fitted on {rows} rows. If the estimator needs more, raise `start`.")
            raise

    def _stand_in(self, rows: int, batch: Block) -> Stream:
        X, y = self.stream.between(0, rows)
        if self._one_class(y):
            if self.stream.opaque:
                self._rehearse(batch)
            return replace(self.stream, stand_in=self._constant(X, y))
        try:
            stand_in = self._fit(self._train_first, X, y)
            stand_in.model.predict(batch.X.copy())
        except (ValueError, SolverError) as error:
            # Many estimators refuse very few rows. The rehearsal raises if the rows or the settings are at fault.
            self._rehearse(batch)
            return replace(self.stream, stand_in=self._constant(X, y), refusal=str(error))
        return replace(self.stream, stand_in=stand_in, refusal="")

    def _rehearse(self, batch: Block) -> None:
        """Raise if the estimator cannot take these rows, even when they are repeated and given every label."""
        classes, order = self.stream.classes, np.arange(max(len(batch.y), self.plan.start))
        labels = np.array([0, 1]) if classes is None or len(classes) < 2 else classes
        y = batch.y[order % len(batch.y)] if classes is None else labels[order % len(labels)]
        with suppress(SolverError):
            self._train_first(_safe_indexing(batch.X, order % len(batch.y)), y)

    def _train_first(self, X: Any, y: NDArray[Any]) -> Any:
        return self.plan.train(X, y, None) if self.plan.first is None else self.plan.first(X, y)

    def _fit(self, train: Any, X: Any, y: NDArray[Any], *arguments: Any) -> Proposal[Model]:
        specimen = frames.specimen(X) if frames.is_frame(X) else None
        model = Model(train(X, y, *arguments), self.stream.classes, specimen)
        return Proposal(model, len(y), getattr(model.final_step, "certificate_", None))

    def _fit_or_fail(self, train: Any, X: Any, y: NDArray[Any], *arguments: Any) -> Proposal[Model]:
        """A class too rare to cross-validate on is a failed fit, which more rows will cure, and no bad batch."""
        try:
            return self._fit(train, X, y, *arguments)
        except ValueError as error:
            if not self.stream.opaque or self.stream.classes is None:
                raise
            self._rehearse(Block(X, y))
            raise SolverError(f"The estimator refused the labels so far: {error}") from error

    def _constant(self, X: Any, y: NDArray[Any]) -> Proposal[Model]:
        constant = DummyRegressor() if self.stream.classes is None else DummyClassifier()
        return Proposal(Model(constant.fit(np.empty((len(y), 0)), y), self.stream.classes), len(y))

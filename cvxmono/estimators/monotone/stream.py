"""The whole state of a monotone estimator: its rows, its contest and its policy. No step changes one in place."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...data.identity.intake import Intake
from ...data.tables import frames
from ...data.tables.arrays import Indices
from ...gate.record.history import History
from ...gate.referee.contest import Contest
from ...gate.referee.entrants import Model
from ...gate.scoring.copies import scrubbed
from ...gate.scoring.risks import Risk
from ...gate.scoring.scorer import Scorer
from ...storage import Stored
from .driven import Driven
from .opening import Waiting
from .policy import Policy
from .store import RowStore

LONGEST_HISTORY = 1000  # decisions, in a stream with a window
WINDOWS_REMEMBERED = 10  # for which rows are recognised, since an export may overlap by more than one


@dataclass(frozen=True, eq=False)
class Stream(Stored, record="stream", version=3):
    """The rows so far and what has been learnt from them.

    Attributes:
        classes: The sorted labels, or None for regression.
        wrapped: Whether only the wrapped estimator knows which rows it can take. It then gets copies of them, and
            must score each batch before that is kept.
        seed: From which each batch is shuffled.
        stage: The referee's contest once the guarantee has started, or the plain driver under another rule.
        declared: Whether the user gave the classes, so that another label is a mistake.
        decimal: The decimal mark of targets that came as text.
        form: The form of the caller's tables, with none of their cells.
        names: The names of their columns, if they have any.
        had_wider_model: Whether a model from outside has taken columns that the stream lacks.
        refused: The positions of the rows that the estimator cannot be fitted with.
        fitted_to: The row count of the last fit that succeeded.
    """

    classes: NDArray[Any] | None
    wrapped: bool
    seed: int = 0
    rows: RowStore = field(default_factory=RowStore)
    stage: Contest | Driven | Waiting = field(default_factory=Waiting)
    policy: Policy = field(default_factory=lambda: Policy(0))
    intake: Intake = field(default_factory=Intake)
    declared: bool = False
    decimal: str | None = None
    form: Any = None
    names: Any = None
    had_wider_model: bool = False
    refused: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    fitted_to: int = 0

    @property
    def scorer(self) -> Scorer:
        """The served model, for the classes so far."""
        return self.stage.served.model.among(self.classes)

    @property
    def risk(self) -> Risk | None:
        """The guarded risk in force, once the guarantee has started."""
        if isinstance(self.stage, Contest):
            return self.stage.standard.risk.now
        return self.stage.risk if isinstance(self.stage, Driven) else None

    @property
    def models(self) -> list[Model]:
        """The served model and its challengers from outside."""
        if isinstance(self.stage, Waiting):
            return [each for each in (self.stage.stand_in, *self.stage.queued) if each is not None]
        return self.stage.models if isinstance(self.stage, Contest) else [self.stage.served]

    def marked(self) -> Self:
        """With the marks of any rows that came too few at a time to be hashed."""
        if self.intake.count == self.rows.count:
            return self
        return replace(self, intake=self.intake.plus(*self.rows.between(self.intake.count, self.rows.count)))

    def within(self, window: int | None, batch: int) -> Self:
        """Without what has left the window. Rows that may still be needed for the start stay."""
        if window is None or not isinstance(contest := self.stage, Contest):
            return self
        rows = self.rows.since(min(self.rows.count - window, contest.rows))
        history = contest.history.since(rows.first, LONGEST_HISTORY)
        return replace(
            self,
            rows=rows,
            intake=self.intake.within(max(WINDOWS_REMEMBERED * window, 2 * batch)),
            stage=contest if history is contest.history else replace(contest, history=history),
            refused=self.refused[self.refused >= rows.first],
        )

    def unproved_from(self, position: int, *, scrub: bool) -> Self:
        """Without the proofs of the fits that the rows no longer match. `scrub` drops the models' own copies too."""

        @cache
        def scorer(old: Scorer) -> Scorer:
            return replace(old, estimator=scrubbed(old.estimator)) if scrub else old

        def model(old: Model) -> Model:
            if old.training is not None and old.training[1] <= position:
                return old
            return replace(old, model=scorer(old.model), certificate=None)

        stream = replace(self._with_models(model), fitted_to=min(self.fitted_to, position))
        if not isinstance(stream.stage, Contest):
            return stream
        decisions = (
            each
            if each.fit_certificate is None or each.training_rows[1] <= position
            else replace(each, fit_certificate=None)
            for each in stream.stage.history
        )
        return replace(stream, stage=replace(stream.stage, history=History(decisions)))

    def without_lost_text(self, *, ordered: bool) -> Self:
        """With no text but that of the rows which are kept: a table's buffers and categories outlast their rows.

        `ordered` also drops the unused categories of a column that declares their order.
        """
        if not isinstance(self.form, frames.TableForm):
            return self
        rows, X = self.rows.owned(), None
        if not any(form.holds == "category" for form in self.form.forms.values()):
            return replace(self, rows=rows)
        if self.wrapped and (kept := rows.block(0, rows.count)) is not None:
            X = frames.without_unused_levels(kept.X, ordered=ordered)
            rows = replace(rows, blocks=(replace(kept, X=X).owned(),))

        @cache
        def scorer(old: Scorer) -> Scorer:
            return replace(old, form=old.form and old.form.among(X, keep_codes=True, ordered=ordered))

        stream = self._with_models(lambda old: replace(old, model=scorer(old.model)))
        return replace(stream, rows=rows, form=self.form.among(X, keep_codes=False, ordered=ordered))

    def __getstate__(self) -> Any:
        return Stored.__getstate__(self.without_lost_text(ordered=False) if self.rows.first else self)

    def _with_models(self, change: Callable[[Model], Model]) -> Self:
        stage = self.stage
        if isinstance(stage, Waiting):
            stand_in = stage.stand_in and change(stage.stand_in)
            stage = replace(stage, stand_in=stand_in, queued=tuple(map(change, stage.queued)))
        elif isinstance(stage, Contest):
            stage = stage.with_models(change)
        return replace(self, stage=stage, policy=self.policy.with_models(change))

"""One call's changes to a stream. The estimator takes the result last, so an error or Ctrl-C leaves it as it was."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor
from tqdm import tqdm

from ...data.identity.batch import Batch
from ...data.identity.intake import Corrections
from ...data.identity.repeats import FEWEST_REPEATS
from ...data.tables import containers, frames
from ...data.tables.arrays import Indices
from ...errors import InputError
from ...gate.record.decision import Decision
from ...gate.referee.contest import Contest
from ...gate.referee.entrants import Model
from ...gate.referee.revision import revised
from ...gate.referee.standard import Standard
from ...gate.referee.terms import Terms
from .. import intake
from ..plan import Pacing, Plan
from .driven import Driven
from .judging import Judging, next_look
from .opening import TRIED_ROWS, Waiting, begin, guest
from .policy import Policy
from .store import Block
from .stream import Stream
from .trainer import Trainer

UNHASHED = 1024  # rows that may wait for their marks, since hashing one alone costs as much as hashing dozens
SETTLING_ROWS = 2000  # the latest, whose targets fill in the settings of a new risk
MANY_REVISED = 0.05  # of the kept rows, from which corrections call for a new challenger


class Update:
    """The stream as it is changed, and what the user is to be told.

    Attributes:
        decisions: Those that this call has taken.
        notices: Warnings for the user.
    """

    def __init__(self, stream: Stream, plan: Plan, progress: bool = False) -> None:
        self.stream = stream
        self.plan = plan
        self.progress = progress
        self.decisions: list[Decision] = []
        self.notices: list[str] = []

    def learn(self, batch: Batch, *, whole: bool, wider: Any = None) -> None:
        """Take in a batch that the caller still holds.

        Args:
            whole: Whether a first model is trained on all the rows so far.
            wider: The caller's table, if a model from outside takes columns that the stream lacks.
        """
        if self.plan.pacing is Pacing.BY_BATCH:
            self._catch_up()  # the last rows of a `fit` are no part of this batch
        stream, given = self.stream, _block_of(batch, self.stream.rows.count)
        shuffled = self.plan.pacing is Pacing.SHUFFLED
        if not shuffled and wider is None and self._may_wait_for_marks(batch):
            self._extend(given.owned(), whole)
            return
        count = stream.rows.count
        splits = Policy.splits(count, count + len(batch.y)) and not (whole and isinstance(stream.stage, Waiting))
        shuffled |= splits and self.plan.pacing is Pacing.BY_BATCH
        admitted = stream.marked().intake.admit(
            batch, np.random.default_rng([stream.seed, count]) if shuffled else None
        )
        self.notices += admitted.notices
        if wider is not None:
            self._catch_up(every_row=True)
        self._correct(given, admitted.corrections, wider)
        if len(admitted.dropped):
            self._drop(admitted.dropped)
        self.stream = replace(self.stream, intake=admitted.intake)
        if len(rows := admitted.fresh):
            fresh = replace(given.take(rows, count), roles=admitted.roles)
            self._extend(fresh.owned() if frames.is_frame(fresh.X) else fresh, whole, _take(wider, rows))
        elif not count:
            raise InputError("sample_weight must not be all zero.")

    def challenge(self, model: Any, name: Any) -> None:
        """Enter a model that was fitted elsewhere."""
        self._catch_up(every_row=True)
        stream = self.stream
        with self._training() as trainer:
            entrant = guest(trainer, model, name, stream.rows.count)
            latest = stream.rows.block(stream.rows.count - TRIED_ROWS, stream.rows.count)
            takes_more = entrant.model.takes_more_than(stream.names)
            if latest is not None and not takes_more:
                trainer.check(entrant, latest)
        if isinstance(stream.stage, Contest):
            self.change(lambda contest: contest.followed().enter(entrant))
            self.stream = replace(self.stream, had_wider_model=stream.had_wider_model or takes_more)
        elif takes_more:
            raise InputError(
                "A model that takes columns which the stream lacks can enter once the guarantee has started."
            )
        elif isinstance(stream.stage, Waiting):
            self.stream = replace(stream, stage=replace(stream.stage, queued=(*stream.stage.queued, entrant)))

    def retrain(self) -> None:
        """Train a challenger now, unless one has been trained on just these rows."""
        self._catch_up(every_row=True)
        stream = self.stream
        fresh = min(stream.fitted_to, stream.policy.reviewed) < stream.rows.count
        if isinstance(stream.stage, Contest) and fresh:
            with self._judging() as judging:
                judging.train_now()

    def forget(self, positions: Indices) -> None:
        """Drop the rows at some positions for good."""
        stream = self.stream.marked()
        self.stream = replace(stream, intake=stream.intake.forgetting(positions))
        self._drop(np.unique(positions))

    def change(self, step: Callable[[Contest], Contest]) -> None:
        """Judge any rows that wait, and then take a step of the contest."""
        if not isinstance(self.stream.stage, Contest):
            raise InputError("The guarantee has not started yet, so there is no record to put this step in.")
        self._catch_up(every_row=True)
        with self._judging() as judging:
            judging.contest = step(judging.contest)

    def take_terms(self) -> None:
        """Put the plan's risk, tolerance and guardrails in force from now on, as a recorded step."""
        stream, terms = self.stream, self.plan.terms
        assert terms is not None and isinstance(stream.stage, Contest)
        if terms.risk is stream.stage.standard.risk.asked:  # which needs no rows, and stays as it is
            standard = self._settled(replace(terms, risk=stream.stage.standard.risk.now))
        else:
            standard = self._settled(terms)

        def step(contest: Contest) -> Contest:
            old = contest.standard
            weights = standard.weights if standard.weights.declared else replace(old.weights, declared=False)
            risk = old.risk if terms.risk is old.risk.asked else standard.risk
            return replace(contest, terms=terms).under(replace(standard, risk=risk, weights=weights))

        self.change(step)

    def _settled(self, terms: Terms) -> Standard:
        """With the open settings taken from the latest rows."""
        stream = self.stream
        targets = None
        if stream.rows.blocks:
            targets = np.concatenate([block.y[-SETTLING_ROWS:] for block in stream.rows.blocks])[-SETTLING_ROWS:]
        elif all(risk.complete for risk in terms.risks):
            targets = np.empty(0)
        standard = Standard.of(terms, targets, stream.classes)
        if not standard.settled:
            raise InputError("Too few different targets are kept to scale the new risk. Give it a cap or a floor.")
        return standard

    def _may_wait_for_marks(self, batch: Batch) -> bool:
        """A few plain rows cannot be told from repeats. Each is still marked before it leaves the window."""
        plain = batch.ids is None and batch.weights is None and batch.groups is None
        unmarked = self.stream.rows.count - self.stream.intake.count
        most = min(self.plan.window // 2, UNHASHED) if self.plan.window else UNHASHED
        return plain and len(batch.y) < FEWEST_REPEATS and unmarked < most

    def _extend(self, batch: Block, whole: bool, wider: Any = None) -> None:
        stream = self.stream
        form = intake.form(batch.X, stream.form if stream.rows.count else None) if stream.wrapped else stream.form
        self.stream = replace(stream, rows=stream.rows.plus(batch), form=form)
        if isinstance(waiting := stream.stage, Waiting):
            self._begin(waiting, batch, whole)
        elif wider is None:
            self._check(batch)
        if isinstance(stage := self.stream.stage, Driven) and stage.driver.due <= self.stream.rows.count:
            with self._training() as trainer:
                self._reach(stage.advanced(trainer))
        self._catch_up(wider)
        self.stream = self.stream.within(self.plan.window, len(batch.y))

    def _begin(self, waiting: Waiting, batch: Block, whole: bool) -> None:
        with self._training() as trainer:
            self._reach(stage := begin(trainer, waiting, batch, whole))
        if isinstance(stage, Contest):
            # An incumbent was not trained on these rows, so a challenger that is has something to show at once.
            self.stream = replace(self.stream, policy=Policy(0 if stage.served.guest else stage.rows))
        if not isinstance(stage, Waiting) and not self.plan.risk.total:
            self._check(batch)

    def _check(self, batch: Block) -> None:
        """Score rows that might fail a later look, while their batch can still be refused."""
        stream, risk = self.stream, self.stream.risk
        assert risk is not None
        if not stream.wrapped and risk.total:
            return
        with self._training() as trainer:
            if stream.wrapped and isinstance(stream.stage.served.model.estimator, DummyClassifier | DummyRegressor):
                trainer.rehearse(batch)  # a constant takes any row, and so shows nothing
            scored_in_a_moment = self.plan.pacing is Pacing.BY_BATCH and self._is_due()
            if not scored_in_a_moment:
                trainer.piece(batch).outputs(stream.stage.served.model, risk)

    def _catch_up(self, wider: Any = None, *, every_row: bool = False) -> None:
        stream = self.stream
        if not isinstance(contest := stream.stage, Contest) or contest.rows == stream.rows.count:
            return
        if every_row or wider is not None or self._is_due():
            with self._judging() as judging:
                judging.catch_up(wider, every_row=every_row)

    def _is_due(self) -> bool:
        stream, plan = self.stream, self.plan
        assert isinstance(stream.stage, Contest)
        return next_look(stream.stage, stream.policy, plan.pacing, plan.window) <= stream.rows.count

    def _correct(self, batch: Block, corrections: Corrections, wider: Any) -> None:
        rows, positions = corrections
        if not len(rows):
            return
        self._catch_up(every_row=True)
        corrected = replace(batch.take(rows, 0), at=positions)
        stream = replace(self.stream, rows=self.stream.rows.corrected(corrected))
        self.stream = stream.unproved_from(int(positions[0]), scrub=False).without_lost_text(ordered=False)
        self._revise(positions, replace(corrected, at=None), _take(wider, rows))

    def _drop(self, positions: Indices) -> None:
        self._catch_up(every_row=True)
        stream = replace(self.stream.marked(), rows=self.stream.rows.without(positions))
        self.stream = stream.unproved_from(int(positions[0]), scrub=True).without_lost_text(ordered=True)
        self._revise(positions, None, None)

    def _revise(self, positions: Indices, corrected: Block | None, wider: Any) -> None:
        self.stream = replace(self.stream, refused=np.setdiff1d(self.stream.refused, positions))
        if not isinstance(self.stream.stage, Contest):
            return
        with self._judging() as judging:

            def still_better(served: Model, earlier: Model) -> bool:
                """On the kept rows that neither was trained on."""
                start, stop = max(served.opened or 0, earlier.opened or 0), judging.contest.rows
                return judging.loss(served, start, stop).plain < judging.loss(earlier, start, stop).plain

            before = judging.contest
            piece = None if corrected is None else judging.trainer.piece(corrected, wider)
            judging.contest = revised(before, positions, piece, still_better)
            kept = sum(len(block.y) for block in self.stream.rows.blocks)
            if judging.contest.served.model is not before.served.model or len(positions) > MANY_REVISED * kept:
                judging.policy = judging.policy.after_revision(before.rows)

    @contextmanager
    def _training(self) -> Iterator[Trainer]:
        stream = self.stream
        trainer = Trainer(
            plan=self.plan,
            rows=stream.rows,
            classes=stream.classes,
            wrapped=stream.wrapped,
            names=stream.names,
            refused=stream.refused,
            fitted_to=stream.fitted_to,
            earlier=None if isinstance(stream.stage, Waiting) else stream.stage.served.model.estimator,
            notices=self.notices,
        )
        yield trainer
        self.stream = replace(self.stream, refused=trainer.refused, fitted_to=trainer.fitted_to)

    @contextmanager
    def _judging(self) -> Iterator[Judging]:
        contest, rows = self.stream.stage, self.stream.rows
        assert isinstance(contest, Contest)
        slow = self.progress and contest.rows < rows.count
        with (
            self._training() as trainer,
            tqdm(total=rows.count, initial=contest.rows, unit="row") if slow else nullcontext() as bar,
        ):

            def report(count: int) -> None:
                if bar is not None:
                    bar.update(count - bar.n)

            judging = Judging(contest, self.stream.policy, trainer, rows.first, report)
            yield judging
        self.stream = replace(self.stream, policy=judging.policy)
        self._reach(judging.contest)

    def _reach(self, stage: Contest | Driven | Waiting) -> None:
        self.decisions += stage.history[len(self.stream.stage.history) :]
        self.stream = replace(self.stream, stage=stage)


def _block_of(batch: Batch, start: int) -> Block:
    return Block(batch.X, batch.y, batch.weights, batch.groups, start=start, segments=batch.segments)


def _take(table: Any, rows: Indices) -> Any:
    return None if table is None else containers.take(table, rows)

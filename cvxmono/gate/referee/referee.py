"""The referee: it judges named models by their logged predictions, and holds none of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...data.identity.batch import Batch
from ...data.identity.intake import contents_of
from ...data.identity.marks import Keys
from ...data.tables import frames
from ...data.tables.arrays import unpadded
from ...data.tables.targets import read_labels
from ...display import Displayed, Table
from ...errors import InputError
from ...storage import Saved, Stored
from ..record.history import Audit, History
from ..record.report import Report
from ..record.status import Advice, Status, status_of
from ..rules.driver import Proposal
from ..scoring.objectives import as_risk, is_auto, risk_for
from ..scoring.outputs import as_rows
from ..scoring.risks import Risk
from ..scoring.scorer import Scorer
from . import overrides
from .betting import Betting
from .contest import Contest
from .guardrails import Guardrail
from .run import Run, check_name, is_known, lock_of, warn_of
from .standard import Standard
from .terms import Terms

MEMORY = 20_000  # gains that a duel keeps one by one


class Adjudicator(Stored, Saved, Displayed):
    """What a `Referee` and a `Gate` both offer. They differ only in where a model's outputs come from."""

    _run: Run

    def rollback(self, reason: str) -> Self:
        """Serve the model before this one again. The step is sealed, and `verify()` reports it as unproved."""
        return self._step(lambda contest: overrides.rolled_back(contest, reason))

    def promote(self, name: Any, reason: str) -> Self:
        """Serve a challenger whatever its duel shows: a live one, or one of the last few served or turned away.

        The step is sealed, and `verify()` reports it as unproved.
        """
        return self._step(lambda contest: overrides.promoted(contest, name, reason))

    def withdraw(self, name: Any) -> Self:
        """End a challenger's duel."""
        return self._step(lambda contest: overrides.withdrawn(contest, name))

    @property
    def name(self) -> Any:
        """The name of the model in service, if it has one."""
        return self._run.contest.served.label

    @property
    def risk(self) -> Risk | None:
        """The guarded risk in force; None until its open settings are filled in."""
        standard = self._run.contest.standard
        return standard.risk.now if standard.settled else None

    @property
    def history(self) -> History:
        """Every decision so far."""
        return self._run.contest.history

    def status(self) -> Status:
        """Why the model has not been replaced: the live duels, what holds them, the rows they need, and any drift."""
        contest = self._run.contest
        advice = Advice(
            idle="No challenger is live. challenge() takes one.",
            another="challenge() takes another.",
            new_risk=f"A new {type(self).__name__} with risk={{}} chooses the scale for you.",
        )
        return status_of(contest, contest.rows, contest.rows + 1 if contest.entrants else None, advice)

    def verify(self) -> Audit:
        """Check the whole run, as `history.verify()` does."""
        return self.history.verify()

    def report(self) -> Report:
        """One page for a reviewer. The history is verified first."""
        with lock_of(self):
            return Report.of(self._run.contest, self.status(), self.verify())

    def _begin(self, first: Scorer, name: Any, terms: Terms, declared: bool) -> None:
        classes = first.classes_
        complete = all(risk.complete for risk in terms.risks)
        standard = Standard.of(terms, np.empty(0) if complete else None, classes)
        contest = Contest.of(terms, standard, Proposal(first, 0, label=name, guest=True), rows=0, memory=MEMORY)
        self._run = Run(contest.started() if complete else contest, classes, declared)

    def _enter(self, name: Any, labels: NDArray[Any] | None, scorer_among: Callable[[Any], Scorer]) -> None:
        run = self._run.with_labels(labels)
        guest = Proposal(scorer_among(run.classes), 0, label=name, guest=True)
        if not is_known(name, run.contest.models, run.contest.history):
            self._run = run.changed(lambda contest: contest.enter(guest))

    def _adopt(self, run: Run, notices: list[str]) -> None:
        """Warn, which may raise, and only then take the new state."""
        warn_of(run.contest.history[len(self.history) :], notices, stacklevel=3)
        self._run = run

    def _step(self, step: Callable[[Contest], Contest]) -> Self:
        with lock_of(self):
            self._run = self._run.changed(step)
        return self

    def _tables(self) -> Sequence[Table]:
        return self.status()._tables()


@dataclass(frozen=True)
class Logged(Stored, record="logged"):
    """Stands for a model that is elsewhere: its outputs are looked up by its name."""

    name: Any

    def predict(self, predictions: Mapping[Any, Any]) -> Any:
        """Whatever was logged."""
        if self.name not in predictions:
            raise InputError(
                f"The corrections in this batch overturn a promotion, so {self.name!r} returns. Give its outputs too."
            )
        return predictions[self.name]


class Referee(Adjudicator, record="referee"):
    """Says which named model to serve, from logged predictions and labels. It holds no model and no row.

    For independent rows from one distribution, no promotion is ever wrong, with probability at least `1 - delta` over
    all challengers together. No model may have been trained on the rows that it is judged on.

    Args:
        name: The name of the model in service.
        risk: As for a `Gate`. With no model to ask, "auto" needs `classes`, and is then the proper score.
        delta: The chance of any wrong promotion.
        classes: The labels, in the order of the probabilities. For a classifier's risk, None means 0 and 1.
        tolerance: As for a `Gate`, like the other arguments.
    """

    _anchor: Any  # the model by whose outputs rows are recognised
    _one_anchor: bool  # whether it has been so for every row
    _spare: tuple[Keys, Keys] | None = None  # the last batch's marks by the anchor, and by the served model

    def __init__(
        self,
        name: Any,
        risk: Any = "auto",
        delta: float = 0.05,
        *,
        classes: Any = None,
        tolerance: float = 0.0,
        guardrails: Sequence[Guardrail] = (),
        max_weight: float | None = None,
        refund: bool = True,
    ) -> None:
        check_name(name)
        if is_auto(risk) and classes is None:
            raise InputError('A referee cannot ask a model for its loss. Give risk=, such as "squared", or classes=.')
        if classes is None and as_risk(risk).task == "classifier":
            classes = [0, 1]
        labels = None if classes is None else as_classes(classes)
        task = "regressor" if labels is None else "classifier"
        model = Logged(name)
        terms = Terms.checked(
            Betting(delta, refund),
            risk_for(model, task, "proper" if is_auto(risk) else risk),
            model,
            task,
            tolerance=tolerance,
            guardrails=guardrails,
            max_weight=max_weight,
        )
        self._begin(Scorer(model, None if labels is None else np.unique(labels), labels), name, terms, declared=True)
        self._labels = labels
        self._anchor, self._one_anchor = name, True

    def challenge(self, name: Any, *, classes: Any = None) -> Self:
        """Enter a model, to be judged on the rows from now on. A name that came before is skipped.

        Args:
            classes: The labels in the order of its probabilities, if they differ from the first model's.
        """
        check_name(name)
        labels = self._labels if classes is None else as_classes(classes)
        with lock_of(self):
            self._enter(name, labels, lambda classes: Scorer.of_guest(Logged(name), classes, labels, []))
        return self

    def observe(
        self,
        predictions: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        ids: Any = None,
        segments: Any = None,
    ) -> Self:
        """Judge on a batch of rows. An error or Ctrl-C leaves the referee as it was.

        Args:
            predictions: A dictionary from each of `names` to that model's outputs, or a table with a column for each.
                All are in the order of y, whatever their index.
                For two classes, the probability of the second is enough. Other names are passed over, but to correct
                the labels behind a promotion, give the replaced model's outputs too.
            y: The labels or targets. The other arguments are those of `Gate.observe`.
        """
        with lock_of(self):
            logged = self._checked(predictions)
            anchor = self._anchor if self._anchor in logged else self.name
            one_anchor = self._one_anchor and anchor == self._anchor
            run, y = self._run.with_targets(y, len(logged[anchor]), sample_weight)
            batch = Batch.checked(unpadded(logged[anchor]), y, sample_weight, groups, ids, segments)
            if anchor != self._anchor and self._spare is not None:
                run = replace(run, intake=run.intake.renamed(*self._spare))
            self._adopt(*run.after(batch, logged, stable=one_anchor))
            self._anchor, self._one_anchor = anchor, one_anchor
            self._spare = None
            if self.name != anchor and self.name in logged:  # the anchor need not be logged any longer
                self._spare = contents_of(batch.X, y), contents_of(unpadded(logged[self.name]), y)
        return self

    @property
    def names(self) -> list[Any]:
        """The models whose predictions the next batch needs: the served one, and each live challenger."""
        return [each.label for each in self._run.contest.models]

    def _checked(self, predictions: Any) -> dict[Any, Any]:
        if frames.is_frame(table := frames.unwrapped(predictions)):
            predictions = {column.name: column.cells for column in frames.columns(table)}
        if not isinstance(predictions, Mapping):
            raise InputError(f"predictions must map each of the names {self.names} to that model's outputs.")
        held = [each.model.label for each in self._run.contest.earlier] + [self._anchor, *self.names]
        # Most tables have only text as the names of their columns.
        keys = {name: name if name in predictions or str(name) in held else str(name) for name in held}
        if missing := [name for name in self.names if keys[name] not in predictions]:
            raise InputError(
                f"predictions lacks {missing}, and has {list(predictions)[:10]}. Give the outputs of each of `names`, "
                "or end a challenger's duel with withdraw()."
            )
        logged = {name: as_rows(predictions[key]) for name, key in keys.items() if key in predictions}
        lengths = {name: len(outputs) if outputs.shape else 0 for name, outputs in logged.items()}
        if len(set(lengths.values())) > 1 or 0 in lengths.values():
            raise InputError(
                f"predictions must hold the same rows for each model, and at least one, but has {lengths}."
            )
        return logged


def as_classes(classes: Any) -> NDArray[Any]:
    """A user's list of labels."""
    labels = read_labels(classes)
    if len(np.unique(labels)) < max(len(labels), 2):
        raise InputError(f"classes must be two or more different labels, but is {labels.tolist()}.")
    return labels

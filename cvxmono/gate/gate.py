"""A promotion gate for models that are trained elsewhere: a referee, and a scorer for each model."""

from collections.abc import Mapping, Sequence, Sized
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..data.identity.batch import Batch
from ..data.tables import frames
from ..data.tables.arrays import Floats, unpadded
from ..errors import InputError
from .referee.betting import Betting
from .referee.guardrails import Guardrail
from .referee.referee import Adjudicator, as_classes
from .referee.run import check_name, lock_of
from .referee.terms import Terms
from .scoring.objectives import as_risk, is_auto, risk_for
from .scoring.scorer import Scorer, check_fitted, labels_of

_LOST_COLUMNS = (
    "This batch lacks a column of the earlier ones, so rows that come again cannot be recognised in it, and it is no "
    "evidence. Later batches are. With ids= for every row, none is lost."
)


class Gate(Adjudicator, record="gate", version=2):
    """Serves a fitted model, and replaces it only when a challenger has proved better on rows that came after both.

    For independent rows from one distribution, no promotion is ever wrong, with probability at least `1 - delta` over
    all challengers together. It trains nothing and keeps no rows. No model may have been trained on the rows that it
    is shown.

    Args:
        model: Anything with `predict` or `predict_proba`, a native LightGBM or XGBoost booster included. The gate
            keeps a copy, as it does of each challenger. Of a table, each model gets the columns that it was fitted on.
        risk: As for the monotone estimators. An open cap or floor is taken from the first 100 rows, which are then no
            evidence.
        delta: The chance of any wrong promotion.
        tolerance: Promote on a lower plain loss with proof that the risk is below (1 + tolerance) times the served
            model's. 0 asks for proof that it is lower.
        guardrails: Each `Guardrail` is a further proof that a promotion needs.
        max_weight: The largest weight that a row can have. Without it, a weight above all so far is not covered.
        refund: As for `Betting`.
        classes: The labels, in the order of the probabilities, for a classifier that has no `classes_`. Any other
            label is then an error.
        name: The first model's name in the history.
    """

    _labels: NDArray[Any] | None
    _columns: tuple[str, ...] | None  # by which rows are recognised
    _same_columns = True  # whether they have been so for every row

    def __init__(
        self,
        model: Any,
        risk: Any = "auto",
        delta: float = 0.05,
        *,
        tolerance: float = 0.0,
        guardrails: Sequence[Guardrail] = (),
        max_weight: float | None = None,
        refund: bool = True,
        classes: Any = None,
        name: Any = None,
    ) -> None:
        check_fitted(model)
        if name is not None:
            check_name(name)
        declared = None if classes is None else as_classes(classes)
        labels = _first_labels(model, declared, risk)
        task = "regressor" if labels is None else "classifier"
        terms = Terms.checked(
            Betting(delta, refund),
            risk_for(model, task, risk),
            model,
            task,
            tolerance=tolerance,
            guardrails=guardrails,
            max_weight=max_weight,
        )
        self._labels = labels if declared is None else declared
        self._columns = None
        known = None if self._labels is None else np.unique(self._labels)
        self._begin(Scorer.of_guest(model, known, labels, terms.methods), name, terms, declared is not None)

    def challenge(self, model: Any, name: Any = None, *, classes: Any = None) -> Self:
        """Enter a fitted model, to be judged on the rows from now on. A name that came before is skipped.

        Args:
            classes: For a model with no `classes_`, the labels of its probabilities, if they differ from the first's.
        """
        check_fitted(model)
        with lock_of(self):
            labels = labels_of(model, self._labels) if classes is None else as_classes(classes)
            if self._run.classes is None and not hasattr(model, "classes_"):
                labels = None
            methods = self._run.contest.terms.methods
            self._enter(name, labels, lambda known: Scorer.of_guest(model, known, labels, methods))
        return self

    def observe(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, ids: Any = None, segments: Any = None
    ) -> Self:
        """Judge on a batch of rows, once all are scored. An error or Ctrl-C leaves the gate as it was.

        Args:
            X: An array, a sparse matrix, a table or a list of rows, as the models take them.
            y: The labels or targets.
            sample_weight: How much each row matters. A weight is never a count of evidence.
            groups: A name for each row, if rows of one name depend on each other. Each new group is one unit.
            ids: A name for each row. A row whose ID came before is no evidence, and corrects the earlier row.
            segments: A label for each row, for a guardrail that is per segment.
        """
        with lock_of(self):
            X = frames.unwrapped(X)
            run, y = self._run.with_targets(y, None, sample_weight)
            if len(y) != _count(X) or not len(y):
                raise InputError(f"X and y must hold the same rows, and at least one, not {_count(X)} and {len(y)}.")
            columns = frames.column_names(X)
            if self._columns and set(self._columns) <= set(columns or ()):
                columns = self._columns
            batch = Batch.checked(_recognisable(X, columns), y, sample_weight, groups, ids, segments)
            lost_columns = bool(self._columns and columns and columns != self._columns)
            stable = self._same_columns and not lost_columns
            doubtful = lost_columns and bool(run.contest.entrants) and (ids is None or not run.intake.names_every_row)
            run, notices = run.after(batch, X, stable=stable, doubtful=doubtful)
            self._adopt(run, [*notices, _LOST_COLUMNS] if doubtful else notices)
            self._columns = columns
            self._same_columns = stable
        return self

    @property
    def model(self) -> Any:
        """A new copy of the model in service, so that nothing done to it reaches the gate. To serve, call `predict`."""
        return self._served.copy_of_model()

    def predict(self, X: Any) -> NDArray[Any]:
        """The served model's labels or targets."""
        return self._served.predict(X)

    def predict_proba(self, X: Any) -> Floats:
        """The served model's probability for each class, in sorted order."""
        if self._run.classes is None:
            raise InputError("This gate guards a regression, which has no probabilities.")
        return self._served.predict_proba(X)

    @property
    def _served(self) -> Scorer:
        return self._run.contest.served.model.among(self._run.classes)


def _first_labels(model: Any, declared: NDArray[Any] | None, risk: Any) -> NDArray[Any] | None:
    """The labels of the first model's outputs, or None if it is guarded as a regression."""
    task = None if is_auto(risk) else as_risk(risk).task
    if task == "regressor" and declared is None and not hasattr(model, "classes_"):
        return None  # even a native booster's probabilities are then taken as numbers
    labels = labels_of(model, declared)
    is_classifier = hasattr(model, "predict_proba") if task is None else task == "classifier"
    return np.arange(2) if labels is None and is_classifier else labels


def _count(X: Any) -> int:
    if hasattr(X, "shape"):
        return X.shape[0]
    if isinstance(X, Mapping) or not isinstance(X, Sized):
        raise InputError(
            f"X must be an array, a sparse matrix, a table or a list of rows, not a {type(X).__name__}. "
            "If the models take nothing else, give their predictions to a cvxmono.Referee."
        )
    return len(X)


def _recognisable(X: Any, columns: tuple[str, ...] | None) -> Any:
    """The cells by which rows are known again. A column that is added or moved later does not make them new."""
    if columns is not None:
        return frames.by_name(X, columns)
    return sparse.csr_array(X) if sparse.issparse(X) else unpadded(X)

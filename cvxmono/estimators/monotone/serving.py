"""What a fitted monotone estimator shows of its state, and how it predicts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from ...data.tables import containers
from ...data.tables.arrays import Floats
from ...errors import InputError
from ...gate.record.history import Audit, History
from ...gate.record.report import Report
from ...gate.record.status import Advice, Status, status_of
from ...gate.referee.contest import Contest
from ...gate.rules.losses import Losses
from ...gate.scoring.copies import KeepsRows
from ...gate.scoring.objectives import is_auto
from ...gate.scoring.risks import Risk
from ...gate.scoring.risks.targets import VARIED_TARGETS
from ...storage import Saved, Stored
from ..plan import Pacing
from ..robust.models import RobustClassifier, RobustRegressor
from .driven import Driven
from .export import Predictor, ask, features
from .judging import next_look
from .opening import Waiting
from .settings import FIRST_ROWS
from .stream import Stream

ADVICE = Advice(
    idle="No challenger is live. The next is trained once enough new rows have come, or now with retrain().",
    another="set_params(estimator=...) changes the next one.",
    new_risk="set_params(risk={}) chooses the scale for you, from the next batch on.",
)


def is_robust(estimator: Any) -> bool:
    """Whether it is one of ours, which takes any finite numbers and changes none."""
    return type(estimator) in (RobustClassifier, RobustRegressor)


class ServingEstimator(Stored, Saved, KeepsRows, BaseEstimator):
    """The half of a monotone estimator that only reads its stream."""

    _stream: Stream
    start: int | str
    shuffle: bool
    window: int | None

    def predict(self, X: Any) -> NDArray[Any]:
        """The served model's predictions."""
        return self._ask("predict", X)

    def guarded_risk(self, X: Any, y: Any) -> float:
        """The served model's mean guarded loss on these rows, in [0, 1]. Multiply by `risk_.scale` for usual units."""
        stream = self._fitted
        X = features(self, stream.scorer, stream.form, stream.wrapped, X)
        if (risk := stream.risk) is None:
            raise InputError(f"The guarded risk is not fixed yet. {self.status().reason}")
        y, stream = self._targets(y, containers.count(X), stream, None, None)
        model = stream.scorer
        return risk(model, X, y) if risk.paired else float(np.mean(Losses(risk.losses(model, X, y)).values))

    def status(self) -> Status:
        """Why the model is not updating: the live duels, what holds them, the rows they need, and any drift."""
        stream = self._fitted
        stage, rows = stream.stage, stream.rows.count
        if isinstance(stage, Contest):
            look = next_look(stage, stream.policy, Pacing.BY_BATCH if self.shuffle else Pacing.IN_ORDER, self.window)
            return status_of(stage, rows, max(look, rows + 1), ADVICE)
        if isinstance(stage, Driven):
            return stage.status(rows)
        start = FIRST_ROWS if is_auto(self.start) else int(self.start)
        return Status(_waiting(stream, stage, start), rows, stage.served.trained_on)

    def report(self) -> Report:
        """One page for a reviewer, under the betting rule. The run is verified first."""
        if not isinstance(stage := self._fitted.stage, Contest):
            raise InputError(f"A report needs a run of the betting rule that has started. {self.status().reason}")
        return Report.of(stage, self.status(), self.verify())

    def training_rows(self) -> tuple[Any, NDArray[Any]]:
        """A copy of the `(X, y)` that the served model was trained on, against which `certificate_` can be verified."""
        served = self._fitted.stage.served
        if served.training is None:
            raise InputError("The served model was trained elsewhere.")
        return self.rows_seen(*served.training)

    def rows_seen(self, start: int = 0, stop: int | None = None) -> tuple[Any, NDArray[Any]]:
        """A copy of `(X, y)` in the order of learning, against which the certificates can be verified.

        `start` and `stop` are positions in the stream. Rows that were forgotten or have left the window are left out.
        """
        span = range(self.n_samples_seen_)[start:stop]
        if not span or (block := self._stream.rows.block(span.start, span.stop)) is None:
            cause = "they were forgotten or have left the window" if span else f"{self.n_samples_seen_} have been seen"
            raise InputError(f"There are no rows from {start} up to {stop}: {cause}.")
        return containers.own(block.X), block.y.copy()

    def verify(self) -> Audit:
        """Check the whole run, and each fit whose rows are still kept: `history_.verify(*rows_seen())`."""
        rows = self._fitted.rows
        return self.history_.verify(*(rows.between(0, rows.count) if rows.blocks else ()))

    def export(self) -> Predictor:
        """The served model on its own: it checks its columns, knows every class, and holds no row or certificate."""
        stream = self._fitted
        if stream.rows.first:
            stream = stream.without_lost_text(ordered=False)
        return Predictor._of(self, stream.scorer, stream.form, stream.wrapped)

    @property
    def estimator_(self) -> Any:
        """A new copy of the model in service, so that nothing can change that from outside. To deploy, `export`."""
        return self._fitted.scorer.copy_of_model()

    @property
    def history_(self) -> History:
        """Every decision since the guarantee started."""
        stream = self._fitted
        history = History(stream.stage.history) if stream.rows.first else stream.stage.history
        if stream.rows.first:
            history.first = stream.rows.first
        return history

    @property
    def risk_(self) -> Risk | None:
        """The guarded risk in force, with its floor or cap filled in; None until the guarantee starts."""
        return self._fitted.risk

    @property
    def n_samples_seen_(self) -> int:
        """The number of rows learnt from, those that are no longer kept included."""
        return self._fitted.rows.count

    @property
    def coef_(self) -> Floats:
        """The served model's coefficients, if it has any. For more than two classes, a row for each of `classes_`."""
        return self._fitted.scorer.linear[0]

    @property
    def intercept_(self) -> Any:
        """The served model's intercept, if it has one."""
        return self._fitted.scorer.linear[1]

    @property
    def certificate_(self) -> Any:
        """The proof that the served model solves its program on its training rows, or None if it has none."""
        return self._fitted.stage.served.certificate

    def __sklearn_is_fitted__(self) -> bool:
        return "_stream" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(base := self._base(), BaseEstimator):
            inner = get_tags(base).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        return tags

    @property
    def _fitted(self) -> Stream:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._stream

    def _ask(self, method: str, X: Any) -> Any:
        stream = self._fitted
        return ask(self, stream.scorer, stream.form, stream.wrapped, method, X)

    def _base(self) -> Any:
        raise NotImplementedError

    def _targets(self, y: Any, rows: int, stream: Stream, declared: Any, weights: Any) -> tuple[NDArray[Any], Stream]:
        """y in the stream's own type, and the stream with what y shows."""
        raise NotImplementedError


def _waiting(stream: Stream, waiting: Waiting, start: int) -> str:
    if stream.rows.count < start:
        wanted = f"{start} rows have arrived"
    elif waiting.tried:
        wanted = "the estimator can be fitted, or set_params(estimator=...) gives another"
    elif stream.classes is None:
        wanted = f"{VARIED_TARGETS} targets differ from the commonest one, or at once if the risk is given a cap"
    else:
        wanted = "a second class has appeared"
    refusal = f" The estimator refused the rows so far: {waiting.refusal}" if waiting.refusal else ""
    return f"The guarantee starts when {wanted}. Until then a stand-in predicts.{refusal}"

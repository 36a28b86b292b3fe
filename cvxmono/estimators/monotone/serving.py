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
from ...gate.guard import Guard
from ...gate.record.history import Audit, History
from ...gate.record.status import Status, status_of
from ...gate.rules.losses import Losses
from ...gate.scoring.risks import Risk
from ...gate.scoring.risks.targets import VARIED_TARGETS
from ...gate.units import IDLE
from ...storage import Saved, Stored
from .. import intake
from ..robust.models import RobustClassifier, RobustRegressor
from .export import Predictor
from .opening import Waiting
from .settings import FIRST_ROWS
from .stream import Stream

_FEW_UNITS = 0.02  # of the latest rows


def is_robust(estimator: Any) -> bool:
    """Whether it is one of ours, which takes any finite numbers and changes none."""
    return type(estimator) in (RobustClassifier, RobustRegressor)


class ServingEstimator(Stored, Saved, BaseEstimator):
    """The half of a monotone estimator that only reads its stream."""

    _stream: Stream
    start: int | str

    def predict(self, X: Any) -> NDArray[Any]:
        """The served model's predictions."""
        return self._ask("predict", X)

    def guarded_risk(self, X: Any, y: Any) -> float:
        """The served model's mean guarded loss on these rows, in [0, 1]. Multiply by `risk_.scale` for usual units."""
        stream = self._fitted
        X = self._features(X, stream)
        if (risk := self.risk_) is None:
            raise InputError(f"The guarded risk is not fixed yet. {self.status().reason}")
        y, _ = self._targets(y, containers.count(X), stream.classes, None)
        model = stream.served.model
        return risk(model, X, y) if risk.paired else float(np.mean(Losses(risk.losses(model, X, y)).values))

    def status(self) -> Status:
        """Why the model is not updating: the live duels, the rows they still need, any drift, and a remedy."""
        stream = self._fitted
        if isinstance(stream.state, Guard):
            return status_of(stream.state, stream.rows.count, True, _starved(stream))
        start = FIRST_ROWS if isinstance(self.start, str) else self.start
        return Status(_waiting(stream, stream.state, start), stream.rows.count, stream.served.trained_on)

    def rows_seen(self, start: int = 0, stop: int | None = None) -> tuple[Any, NDArray[Any]]:
        """A copy of `(X, y)` in the order of learning, against which the certificates can be verified.

        `start` and `stop` are positions in the stream. Rows that were forgotten or have left the window are left out.
        """
        span = range(self.n_samples_seen_)[start:stop]
        if not span or (block := self._stream.rows.block(span.start, span.stop)) is None:
            raise InputError(f"There are no rows from {start} up to {stop}: {self.n_samples_seen_} have been seen.")
        return containers.copy(block.X), block.y.copy()

    def verify(self) -> Audit:
        """Check the whole run, and each fit whose rows are still kept: `history_.verify(*rows_seen())`."""
        rows = self._fitted.rows
        return self.history_.verify(*(rows.between(0, rows.count) if rows.blocks else ()))

    def export(self) -> Predictor:
        """The served model on its own: it checks its columns, knows every class, and holds no row or certificate."""
        stream = self._fitted
        return Predictor._of(self, stream.served.model, stream.form, stream.opaque)

    @property
    def estimator_(self) -> Any:
        """The model in service. To deploy it, use `export()`."""
        return self._fitted.served.model.served

    @property
    def history_(self) -> History:
        """Every decision since the guarantee started."""
        stream = self._fitted
        history = History(stream.history) if stream.rows.first else stream.history
        if stream.rows.first:
            history.first = stream.rows.first
        return history

    @property
    def risk_(self) -> Risk | None:
        """The guarded risk in force, with its floor or cap filled in; None until the guarantee starts."""
        guard = self._fitted.guard
        return guard.risk if guard else None

    @property
    def n_samples_seen_(self) -> int:
        """The number of rows learnt from, those that are no longer kept included."""
        return self._fitted.rows.count

    @property
    def coef_(self) -> Floats:
        """The served model's coefficients, if it has any. For more than two classes, a row for each of `classes_`."""
        return self._fitted.served.model.linear[0]

    @property
    def intercept_(self) -> Any:
        """The served model's intercept, if it has one."""
        return self._fitted.served.model.linear[1]

    @property
    def certificate_(self) -> Any:
        """The proof that the served model solves its program on its training rows, or None if it has none."""
        return self._fitted.served.certificate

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
        return getattr(stream.served.model, method)(self._features(X, stream))

    def _features(self, X: Any, stream: Stream) -> Any:
        if stream.served.model.bare and intake.is_plain(self, X):
            return X  # The served model checks the values, and one pass over them is half the cost of predicting.
        return intake.cells(self, X, False, stream.form) if stream.opaque else intake.numbers(self, X, False)

    def _base(self) -> Any:
        raise NotImplementedError

    def _targets(self, y: Any, rows: int, known: Any, declared: Any) -> tuple[NDArray[Any], NDArray[Any] | None]:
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


def _starved(stream: Stream) -> str:
    """A sentence if rows come, but hardly any evidence with them."""
    roles = stream.rows.blocks[-1].roles if stream.rows.blocks else None
    if roles is None or np.mean(roles[-1000:] != IDLE) > _FEW_UNITS:
        return ""
    return (
        "The latest rows belong to groups that came before, so they are trained on but prove nothing. Only new groups "
        "are evidence. If the model serves these same groups, name a group and a period together in groups=."
    )

"""What the models say about one batch. Each predicts it once, whoever asks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data.tables import containers, frames
from ...data.tables.arrays import Floats
from ...data.tables.targets import class_codes
from ...errors import InputError
from .outputs import check_no_nan, row_sums
from .risks import Risk
from .scorer import Scorer

REFUSALS = ValueError, TypeError, LookupError, AttributeError  # what a model raises on rows that it cannot take


class Answers:
    """Losses and errors for each row of a batch, by model. The referee sees these, and neither the models nor X.

    Args:
        X: The rows, as the models take them.
        classes: The classes of the stream now, or None.
        wider: The same rows with more columns, for a model that takes some which X lacks.
    """

    def __init__(self, X: Any, y: NDArray[Any], classes: NDArray[Any] | None, wider: Any = None) -> None:
        self.y = y
        self._wider = wider
        self._X = X
        self._classes = classes
        self._models: dict[Scorer, _Predictions] = {}
        self._known: dict[tuple[Scorer, str, int], tuple[Floats, Risk]] = {}

    def check(self, scorer: Scorer, methods: list[str]) -> None:
        """Raise if a model cannot take these rows."""
        for method in methods:
            self._of(scorer).ask(method)

    def outputs(self, scorer: Scorer, risk: Risk) -> Floats:
        """What the risk keeps of each row, from which its losses follow."""
        return self._once(scorer, "outputs", risk, lambda model: risk.outputs(model, model.X, self._targets_for(risk)))

    def plain(self, scorer: Scorer, risk: Risk, asked: Risk) -> Floats:
        """The same in the risk's usual units, with no cap or floor but those of `asked`."""
        outputs = self.outputs(scorer, risk)
        return self._once(scorer, "plain", risk, lambda model: risk.plain(asked, outputs, model, model.X, self.y))

    def errors(self, scorer: Scorer, risk: Risk, rows: Any) -> Floats:
        """For some rows, the signed error and its size, which a change of the stream is likely to move."""
        output, y = self._of(scorer).ask(risk.method)[rows], self.y[rows]
        if self._classes is None or scorer.labels is None:
            signed = y - output
        elif output.ndim == 2:
            # By the model's own classes, so that a class which comes late moves no other row's error.
            output = output[:, class_codes(scorer.labels, self._classes)]
            codes = class_codes(y, scorer.labels)
            own = np.where(codes < 0, 0, output[np.arange(len(y)), codes])
            return np.stack([codes - row_sums(output * np.arange(output.shape[1])), 1 - own])
        elif risk.method == "predict":
            signed = class_codes(y, scorer.labels) - class_codes(output, scorer.labels).astype(float)
        else:
            return np.stack([-output, np.where(y == self._classes[-1], -output, output)])
        return np.stack([signed, np.abs(signed)])

    def without_cells(self, message: str) -> str:
        """An error's text, fit for the record."""
        return containers.without_cells(message, self._X if self._wider is None else self._wider)

    def _targets_for(self, risk: Risk) -> NDArray[Any]:
        return self.y if risk.total else self.y.copy()  # a risk of the user's own may change its arguments

    def _of(self, scorer: Scorer) -> "_Predictions":
        if scorer not in self._models:
            needs_more = self._wider is not None and scorer.takes_more_than(frames.column_names(self._X))
            X = self._wider if needs_more else self._X
            self._models[scorer] = _Predictions(scorer.among(self._classes), X, len(self.y))
        return self._models[scorer]

    def _once(self, scorer: Scorer, kind: str, risk: Risk, compute: Callable[[Any], Floats]) -> Floats:
        key = scorer, kind, id(risk)
        if key not in self._known:
            self._known[key] = compute(self._of(scorer)), risk  # the risk is kept, so that its id stays its own
        return self._known[key][0]


class _Predictions:
    """A model as a risk sees it."""

    def __init__(self, scorer: Scorer, X: Any, rows: int) -> None:
        self.classes_ = scorer.classes_
        self._scorer = scorer
        self.X = X
        self._rows = rows
        self._known: dict[str, NDArray[Any]] = {}

    def predict(self, X: Any) -> NDArray[Any]:
        return self.ask("predict") if X is self.X else self._scorer.predict(X)

    def predict_proba(self, X: Any) -> Floats:
        return self.ask("predict_proba") if X is self.X else self._scorer.predict_proba(X)

    def decision_function(self, X: Any) -> Floats:
        return self.ask("decision_function") if X is self.X else self._scorer.decision_function(X)

    def ask(self, method: str) -> NDArray[Any]:
        if method not in self._known:
            output = getattr(self._scorer, method)(self._rows_to_hand_over())
            if len(output) != self._rows:
                raise InputError(f"The model gives {len(output):,} outputs for {self._rows:,} rows.")
            if method != "predict_proba":  # those have been checked
                check_no_nan(output)
            self._known[method] = output
        return self._known[method]

    def _rows_to_hand_over(self) -> Any:
        """A model of someone else's may change its rows. A scorer with a form makes its own copy."""
        X = self.X
        safe = self._scorer.bare or self._scorer.form is not None or not hasattr(X, "copy")
        return X if safe else X.copy()

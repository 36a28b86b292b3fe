"""The result of a run on a finite class."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...data.tables.arrays import Floats
from ...display import Displayed, Table
from ...gate.record.history import Audit, History
from ...gate.rules.driver import Driver
from ...gate.rules.rule import Rule
from ...storage import Stored
from .learner import Model
from .mixtures import Mixture
from .replay import replay
from .sample import Sample
from .setup import Setup


@dataclass(frozen=True, eq=False, repr=False)
class FiniteRun(Stored, Displayed, record="finite_run"):
    """What `learn_finite` served, and why.

    Attributes:
        history: Every decision. Its `label` is the challenger: an index, a `Mixture`, or None if none was needed.
        rule: The rule, with the bounds that it used.
        note: Why the rule could not have accepted anything in so few rows, if that is so.
    """

    history: History
    rule: Rule[Any]
    note: str
    _sample: Sample = field(kw_only=True)
    _setup: Setup = field(kw_only=True)
    _driver: Driver[Model] = field(kw_only=True)
    _older: int = field(default=0, kw_only=True)  # how many decisions came from a record with fewer certificates

    @classmethod
    def of(cls, setup: Setup, sample: Sample, earlier: Driver[Model] | None = None) -> "FiniteRun":
        """Take every decision that is due on this sample."""
        driver = setup.run(sample, earlier)
        return cls(
            driver.history, driver.rule, setup.futility(sample, driver), _sample=sample, _setup=setup, _driver=driver
        )

    def extend(self, rows: Any) -> "FiniteRun":
        """Go on with more rows, given as to `learn_finite`. The result is that of one run on all of them.

        This run stays as it is. Each call reads the earlier losses again, so pass rows in batches.
        """
        return replace(self.of(self._setup, self._sample.plus(rows), self._driver), _older=self._older)

    @cached_property
    def hypotheses(self) -> Any:
        """The served hypothesis at k = 0..n. If any was a mixture, a row of weights for each k."""
        served = [self.history[0], *self.history.promotions]
        models = [decision.label for decision in served]
        if any(isinstance(model, Mixture) for model in models):
            models = [self._weights(model) for model in models]
        spans = np.diff([*(decision.rows for decision in served), len(self._sample.rows) + 1])
        return np.repeat(models, spans, axis=0)

    def verify(self) -> Audit:
        """Check every field of every decision against the losses of the run.

        No solver runs, except for the fit of a mixture over `LossIPM`.

        Returns:
            What was checked, and what the records leave unchecked: for most runs, nothing.

        Raises:
            CertificateError: If a decision does not follow from the losses, or one is missing.
        """
        return replay(self.history, self.rule, self._setup, self._sample, self._driver, self._older)

    def _weights(self, model: Model) -> Floats:
        return model.weights if isinstance(model, Mixture) else 1.0 * (np.arange(len(self._setup.prior)) == model)

    def _tables(self) -> Sequence[Table]:
        facts = [
            ("rule", type(self.rule).__name__),
            ("hypotheses", len(self._setup.prior)),
            ("rows", len(self._sample.rows)),
            ("served", (self.history[0], *self.history.promotions)[-1].label),
        ]
        return [Table(facts + [("note", self.note)] * bool(self.note), title="Finite run"), *self.history._tables()]

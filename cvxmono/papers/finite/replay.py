"""Checks a run by taking its decisions again. Where they needed a solver, their certificates stand in for it."""

from collections.abc import Sequence
from dataclasses import fields, replace
from itertools import zip_longest
from typing import Any

from ...errors import CertificateError, SolverError
from ...gate.record.decision import Decision
from ...gate.record.history import Audit, History
from ...gate.rules.driver import Driver, Proposal
from ...gate.rules.rule import NOBODY, Rule
from ..brackets import Choice
from ..loss_ball import TOLERANCE, LossIPM
from ..records import check_kind, check_same, same
from .learner import FiniteLearner, Model, as_model
from .mixtures import Gibbs, Mixture, MixtureCertificate
from .sample import Sample
from .setup import Setup

OWN_PROPOSALS = "The challengers came from a function of your own, which was not run again."


def replay(history: History, rule: Rule[Any], setup: Setup, sample: Sample, driver: Driver[Model], older: int) -> Audit:
    """Raise `CertificateError` unless `history` is what the rule makes of the sample, and say what is left unchecked.

    The first `older` decisions were stored without some of the certificates, or under an earlier form of the rule.
    """
    audit = history.verify()
    if not (history and (same(history[0].rule, rule) or (older and history[0].rule is None))):
        raise CertificateError("The history does not start under this run's rule.")
    learner = _Replayed(sample, setup, history, driver, older)
    if older > 1 and rule.start() is not None:
        return replace(audit, unchecked=(*audit.unchecked, _check_promotions(history, learner)))
    try:
        again = setup.begin(rule.replaying(history)).advance(learner, len(sample.rows)).history
    except (ValueError, TypeError, AttributeError, LookupError) as error:
        raise CertificateError(f"The run cannot have gone as recorded: {error}") from error
    names = [field.name for field in fields(Decision) if field.name not in ("rule", "seal")]
    for recorded, found in zip_longest(history, again):
        if recorded is None or found is None:
            raise CertificateError(f"The record has {len(history):,} decisions, but the run takes {len(again):,}.")
        check_same(found.rows, recorded, found, names)
    # The rows have settled what the certificates alone left open. What a rule says against itself still stands.
    fits = sum(decision.fit_certificate is not None for decision in history)
    return replace(
        audit, fits=fits, unchecked=(*sorted(learner.unchecked), *getattr(rule, "doubts", lambda _: ())(history))
    )


class _Replayed(FiniteLearner):
    """Proposes afresh where that takes no solver, and otherwise proposes what was recorded, once it is proved."""

    def __init__(self, sample: Sample, setup: Setup, history: History, driver: Driver[Model], older: int) -> None:
        super().__init__(sample, setup.prior, setup.propose)
        self._recorded = {each.trained_on: each for each in driver.models.values()}
        for each in history[1:]:
            if each.challenger != NOBODY:
                self._recorded[each.trained_on] = Proposal(
                    each.label, each.trained_on, each.fit_certificate, each.label
                )
        self._failures = {each.rows: each.note for each in history if each.verdict == "failed"}
        self._older_rows = history[older - 1].rows if 0 < older <= len(history) else 0
        self.unchecked: set[str] = set()

    def propose(self, rows: int, ball: Any) -> Sequence[Proposal[Model]]:
        own = callable(self._propose) and type(self._propose) is not Gibbs
        mixed = self._propose == "mixture" and ball is not None
        solved = mixed or (self._propose == "best" and isinstance(ball, LossIPM))
        if not (own or solved or rows <= self._older_rows):
            return super().propose(rows, ball)
        if rows not in self._recorded:
            if solved and rows in self._failures:
                raise SolverError(self._failures[rows])
            raise CertificateError(f"The record lacks the challenger that was trained on {rows} rows.")
        label, certificate = self._recorded[rows].label, self._recorded[rows].certificate
        as_model(label.weights if isinstance(label, Mixture) else label, len(self._prior), "A recorded challenger")
        if own:
            self.unchecked.add(OWN_PROPOSALS)
            return [Proposal(label, rows, None, label)]
        if rows <= self._older_rows:
            self.unchecked.add(
                f"Up to row {self._older_rows:,} the record does not prove that each challenger was the best."
            )
            ball = getattr(certificate, "ball", ball)
        if certificate is not None or rows > self._older_rows:
            self._check_fit(rows, ball, label, certificate, mixed)
        return [Proposal(label, rows, certificate, label)]

    def _check_fit(self, rows: int, ball: Any, label: Any, certificate: Any, mixed: bool) -> None:
        check_kind(rows, certificate, MixtureCertificate if mixed else Choice)
        if mixed:
            fits = same(certificate.ball, ball) and same(Mixture(certificate.mixture), label)
            fits &= certificate.upper - certificate.lower <= TOLERANCE * max(certificate.upper, 1.0)
        else:
            fits = same(certificate.radius, ball.radius) and same(certificate.hypothesis, label)
        if not fits:
            raise CertificateError(f"The fit_certificate at {rows} rows does not prove that challenger over that ball.")
        certificate.verify(*self._seen(rows, ball))


def _check_promotions(history: History, learner: FiniteLearner) -> str:
    """For a rule that keeps a state, and may have decided otherwise when the run began."""
    incumbent = history[0].label
    for decision in history.promotions:
        if hasattr(decision.certificate, "gains"):
            old, new = (
                learner.losses(model, decision.trained_on, decision.rows) for model in (incumbent, decision.label)
            )
            decision.certificate.verify(old.values - new.values)
            if not same(old.counts, decision.certificate.counts):
                raise CertificateError(f"The duel that ended at {decision.rows} rows was fought on other rows.")
        incumbent = decision.label
    return "The run began under an earlier release, so only the gains of its won duels were checked against the rows."

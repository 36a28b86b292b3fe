"""Learning over a finite class of hypotheses."""

from .empirical import EmpiricalRademacher
from .learn import learn_finite
from .mixtures import Gibbs, Mixture, MixtureCertificate, best_mixture
from .run import FiniteRun

__all__ = ["EmpiricalRademacher", "FiniteRun", "Gibbs", "Mixture", "MixtureCertificate", "best_mixture", "learn_finite"]

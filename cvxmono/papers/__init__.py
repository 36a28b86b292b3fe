"""The published rules, the bounds that they rest on, and finite classes."""

from .algorithm2 import IPMRule, TableIPMRule
from .algorithm3 import PublishedTVRule, TVRule
from .bernstein import BernsteinRule
from .betting_sequence import betting_confidence_sequence
from .finite import EmpiricalRademacher, FiniteRun, Gibbs, Mixture, MixtureCertificate, best_mixture, learn_finite
from .freegrad import ConfidenceSequence, confidence_sequence, freegrad_wealth
from .loss_ball import IPMCertificate, IPMWorstCase, LossIPM
from .margin import FormulaRule
from .pac_bayes import PacBayesRule
from .rademacher import LinearNorm, Massart, PseudoDimension, Rademacher
from .refusal import Refusal
from .template import BallCertificate, TemplateRule
from .unseen import IPMComparison

__all__ = [
    "BallCertificate",
    "BernsteinRule",
    "ConfidenceSequence",
    "EmpiricalRademacher",
    "FiniteRun",
    "FormulaRule",
    "Gibbs",
    "IPMCertificate",
    "IPMComparison",
    "IPMRule",
    "IPMWorstCase",
    "LinearNorm",
    "LossIPM",
    "Massart",
    "Mixture",
    "MixtureCertificate",
    "PacBayesRule",
    "PseudoDimension",
    "PublishedTVRule",
    "Rademacher",
    "Refusal",
    "TVRule",
    "TableIPMRule",
    "TemplateRule",
    "best_mixture",
    "betting_confidence_sequence",
    "confidence_sequence",
    "freegrad_wealth",
    "learn_finite",
]

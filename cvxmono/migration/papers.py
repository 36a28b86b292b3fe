"""The papers' rules, declared bounds and finite runs, as release 0.1.0 pickled them."""

from typing import Any

from .. import papers
from ..estimators.declared.bounds import BoundedLoss, BoundedModel, Bounds
from ..papers.brackets import Brackets
from ..papers.rademacher import _Given

MOVED: dict[str, Any] = {
    "balls.ipm": [papers.IPMCertificate, papers.IPMWorstCase, papers.LossIPM],
    "estimators.bounded": [BoundedLoss, BoundedModel, Bounds],
    "rules.bernstein": [papers.BernsteinRule],
    "rules.brackets": [Brackets, papers.Refusal],
    "rules.ipm": [papers.IPMRule, papers.TableIPMRule],
    "rules.pac_bayes": [papers.PacBayesRule],
    "rules.rademacher": [papers.LinearNorm, papers.Massart, papers.PseudoDimension, papers.Rademacher, _Given],
    "rules.template": [papers.BallCertificate, papers.TemplateRule],
    "rules.tv": [papers.PublishedTVRule, papers.TVRule],
}

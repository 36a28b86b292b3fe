"""The papers' rules, declared bounds and finite runs, as release 0.1.0 pickled them."""

from typing import Any

from .. import papers
from ..estimators.declared.bounds import BoundedLoss, Bounds
from ..estimators.declared.model import BoundedModel
from ..papers.brackets import Brackets
from ..papers.finite.sample import Sample
from ..papers.finite.setup import Setup
from ..papers.rademacher import _Given
from ..storage.records import Fields, upgrade


class _ListedRefusal(papers.Refusal):
    """Its state was a list of four fields."""

    def __setstate__(self, state: Any) -> None:
        object.__setattr__(self, "__class__", papers.Refusal)
        vars(self).update(zip(("radius", "lower", "witnesses", "only"), state, strict=True))


MOVED: dict[str, Any] = {
    "balls.ipm": [papers.IPMCertificate, papers.IPMWorstCase, papers.LossIPM],
    "estimators.bounded": [BoundedLoss, BoundedModel, Bounds],
    "finite.empirical": [papers.EmpiricalRademacher],
    "finite.learn": {"_Setup": Setup},
    "finite.mixtures": [papers.Gibbs, papers.Mixture, papers.MixtureCertificate],
    "finite.run": [papers.FiniteRun],
    "finite.sample": [Sample],
    "rules.bernstein": [papers.BernsteinRule],
    "rules.brackets": {"Brackets": Brackets, "Refusal": _ListedRefusal},
    "rules.ipm": [papers.IPMRule, papers.TableIPMRule],
    "rules.pac_bayes": [papers.PacBayesRule],
    "rules.rademacher": [papers.LinearNorm, papers.Massart, papers.PseudoDimension, papers.Rademacher, _Given],
    "rules.template": [papers.BallCertificate, papers.TemplateRule],
    "rules.tv": [papers.PublishedTVRule, papers.TVRule],
}


@upgrade("finite_run", 0)
def _run_from_its_resume_function(saved: Fields) -> Fields:
    """The settings and the driver were held in `partial(setup.run, driver=driver)`."""
    resume = saved["_resume"]
    driver = resume.keywords["driver"]
    kept = {name: saved[name] for name in ("rule", "note", "_sample")}
    return kept | {
        "history": driver.history,
        "_setup": resume.func.__self__,
        "_driver": driver,
        "_older": len(driver.history),
    }

"""The rules that `learn_finite` knows by name, with the bounds that suit the class."""

from typing import Any

from ...errors import InputError
from ...gate.referee.betting import Betting
from ...gate.rules.rule import Rule
from ..algorithm2 import IPMRule, TableIPMRule
from ..algorithm3 import PublishedTVRule, TVRule
from ..bernstein import BernsteinRule
from ..pac_bayes import PacBayesRule
from ..rademacher import Massart
from .empirical import EmpiricalRademacher
from .sample import Sample

# The settings that each rule takes.
RULES = {
    "ipm": {"delta", "rademacher", "screen"},
    "tv": {"delta", "rademacher", "levels", "ball"},
    "tv-published": {"delta", "rademacher", "levels", "ball"},
    "pac-bayes": {"delta", "exponent", "rho"},
    "bernstein": {"delta"},
    "betting": {"delta", "refund"},
}


def as_rule(
    rule: Any, sample: Sample, settings: dict[str, Any], solver: str | None, screen: bool, uniform: bool = True
) -> Rule[Any]:
    """Make a named rule for this sample, or take a `Rule` as it is."""
    if isinstance(rule, Rule):
        if settings:
            raise InputError(f"A Rule holds its own settings, so {', '.join(settings)} cannot be given beside it.")
        return rule
    if not (isinstance(rule, str) and rule in RULES):
        raise InputError(f"rule must be one of {', '.join(map(repr, RULES))} or a Rule, not {rule!r}.")
    if unknown := settings.keys() - RULES[rule]:
        raise InputError(f"Rule {rule!r} takes {', '.join(sorted(RULES[rule]))}, but not {', '.join(sorted(unknown))}.")

    count = len(sample.table)
    if rule == "betting":
        return Betting(**settings)
    if rule == "pac-bayes":
        return PacBayesRule(count if uniform else None, **settings)
    if rule == "bernstein":
        return BernsteinRule(count, **settings)
    bound = settings.pop("rademacher", Massart(count))
    bound = EmpiricalRademacher(sample) if bound == "empirical" else bound
    if rule == "ipm":
        screened = settings.pop("screen", True) and screen
        if not sample.known:
            return IPMRule(bound, **settings)
        return TableIPMRule(bound, sample.table, solver or "SCIPY", screened, **settings)
    return (TVRule if rule == "tv" else PublishedTVRule)(bound, _levels(sample, settings), **settings)


def _levels(sample: Sample, settings: dict[str, Any]) -> int | None:
    if "levels" not in settings and sample.levels is None:
        raise InputError(
            "The rows cannot show how many values the loss can take. Give levels=M, such as 2 for the 0-1 loss, "
            "or levels=None for Algorithm 3's general variant."
        )
    return settings.pop("levels", sample.levels)

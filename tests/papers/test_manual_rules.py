"""Every rule that the manual shows keeps its stated guarantee, exactly, on tables where one point seldom arrives."""

import ast
import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binom

import cvxmono as cm
from tests.test_docs import script_of

DELTA = 0.05  # what each example states
NEGLIGIBLE = 1e-6  # A less likely sample is not run, and is counted as a rise.
# A table, and the chance of its second point. The start, hypothesis 0, is the best only because of that point.
TRAPS = [
    ([[1, 0], [0, 1]], 0.501),
    ([[0.5, 0], [0, 1]], 0.334),
    ([[0.1, 0], [0, 1]], 0.091),
    ([[0.01, 0], [0, 1]], 0.01),
]
# Here hypothesis 1 is far better than the start, and 2 only seems better still.
STAIRS = [[1, 1], [0.02, 0], [0, 1]], 0.02

pytestmark = pytest.mark.filterwarnings("ignore:.*could not have accepted")


def examples():
    """Each rule class that a page defines, and each TemplateRule that a page builds."""
    for page in sorted((Path(__file__).parents[2] / "docs").glob("*.md")):
        names = {"cm": cm, "np": np, "dataclass": dataclass, "__name__": "builtins"}
        for node in ast.walk(ast.parse(script_of(page))):
            if isinstance(node, ast.ClassDef) and ast.unparse(node.bases).endswith("Rule"):
                exec(ast.unparse(node), names)
                yield pytest.param(names[node.name](), id=node.name)
            elif isinstance(node, ast.Call) and ast.unparse(node.func) == "cm.TemplateRule":
                yield pytest.param(eval(ast.unparse(node), names), id=f"template in {page.stem}")


def chances(rule, table, rare, **settings):
    """The chance that the risk ever rises, and that it ever falls.

    A rule with no state decides from the counts and the incumbent, so samples that share those are merged.
    """
    risks = np.array(table) @ [1 - rare, rare]
    merged = isinstance(rule, str) or rule.start() is None
    checkpoints = [1, 2, 4, 16, 64, 512, 2048] if merged else [2, 16, 64]
    following = dict(zip(checkpoints, [*checkpoints[1:], 10**6], strict=True)).get
    states, rose, fell, seen = {((), 0): 1.0}, 0.0, 0.0, 0
    for k in checkpoints:
        grown = defaultdict(float)
        for (ones, incumbent), chance in states.items():
            for more, step in enumerate(binom.pmf(np.arange(k - seen + 1), k - seen, rare)):
                grown[(sum(ones) + more,) if merged else (*ones, more), incumbent] += chance * step
        states, seen = defaultdict(float), k
        for (ones, incumbent), chance in grown.items():
            if chance < NEGLIGIBLE:
                rose += chance
                continue
            if merged:
                run = cm.learn_finite(table, np.arange(k) < ones[0], rule, incumbent, start=k, **settings)
            else:
                blocks = zip(np.diff([0, *checkpoints]), ones, strict=False)
                rows = np.concatenate([np.arange(size) < count for size, count in blocks])
                run = cm.learn_finite(table, rows, rule, start=checkpoints[0], schedule=following)
            served = int(run.hypotheses[-1])
            if risks[served] > risks[incumbent]:
                rose += chance
            else:
                fell += chance * (incumbent == 0 and served != 0)
                states[ones, served] += chance
    return rose, fell


EXAMPLES = list(examples())


def test_the_examples_are_found():
    assert {"Hoeffding", "NextStretch", "template in papers"} <= {example.id for example in EXAMPLES}


@pytest.mark.parametrize("rule", [*EXAMPLES, "ipm", "tv", "pac-bayes", "bernstein"])
def test_the_risk_rises_in_at_most_delta_of_the_runs(rule):
    settings = {"delta": DELTA} if isinstance(rule, str) else {}
    assert all(chances(rule, *trap, **settings)[0] <= DELTA for trap in TRAPS)
    rose, fell = chances(rule, *STAIRS, **settings)
    assert rose <= DELTA and fell > 0.9


class SeenPointsOnly(cm.FormulaRule):
    """A radius that is wide enough, on a ball that leaves out the points that have not arrived."""

    def margin(self, rows):
        return 1e-3 / rows

    def bound(self, rows, comparison):
        radius = math.sqrt(math.log(2**3 * rows * (rows + 1) / DELTA) / (2 * rows))
        return radius, comparison.mean + radius * comparison.spread


@pytest.mark.parametrize("trap", TRAPS)
def test_the_enumeration_catches_a_ball_that_leaves_out_unseen_points(trap):
    assert chances(SeenPointsOnly(), *trap)[0] > 0.4

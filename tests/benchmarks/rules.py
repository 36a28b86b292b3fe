"""The rows that each rule needs to promote a logistic model on one real table, and whether any promotion is wrong.

python -m tests.benchmarks.rules FOLDER [--only SECTION]
"""

import warnings

import numpy as np
from sklearn.preprocessing import normalize, scale

import cvxmono as cm
from tests.benchmarks.publish import publish, section_parser
from tests.benchmarks.tables import load

START, MOST = 10, 500_000  # rows
BOUNDS = cm.Bounds(feature_norm=1, coef_norm=3)
# Each rule's runs. Those that need most rows get fewest, since every fit is on all rows so far.
SECTIONS = {"rules-betting": {"betting": 30}, "rules-papers": {"pac-bayes": 30, "bernstein": 10, "ipm": 10, "tv": 3}}
HEADER = "Rule", "Runs", "First promotion, median", "Latest", "By 20,000 rows", "By 60,000", "Runs that rose"


def follow(rule, X, y, seed):
    """The row of the first promotion, or infinity, and whether the risk on the whole table ever rose."""
    bounds = BOUNDS if rule in ("ipm", "tv") else None
    model, rng = cm.MonotoneClassifier(rule=rule, start=START, bounds=bounds), np.random.default_rng(seed)
    rows, seen, risks, first = rng.integers(len(y), size=MOST), 0, [], np.inf
    # A run goes on to four times the row of its first promotion. No two promotions fall within a step of a tenth.
    while seen < min(MOST, 4 * first):
        batch = rows[seen : max(int(1.1 * seen), seen + START)]
        seen += len(batch)
        if model.partial_fit(X[batch], y[batch], [0, 1]).risk_ is not None:
            promotions = model.history_.promotions
            first = promotions[0].rows if promotions else np.inf
            risks += [model.guarded_risk(X, y)] * (len(risks) <= len(promotions))
    return first, bool(np.any(np.diff(risks) > 0))


def count(rows):
    return f"{rows:,.0f}" if rows < np.inf else f"over {MOST:,}"


def line(rule, runs, raw, y):
    X = normalize(scale(raw)) if rule in ("ipm", "tv") else raw
    firsts, rose = np.transpose([follow(rule, X, y, seed) for seed in range(runs)])
    early = [np.sum(firsts <= rows) for rows in (20_000, 60_000)]
    return f'`"{rule}"`', runs, count(np.median(firsts)), count(firsts.max()), *early, int(rose.sum())


def best_cases():
    rules = {
        "Algorithm 3 as printed, general loss, dimension 10": cm.PublishedTVRule(cm.PseudoDimension(10)),
        "Algorithm 3 repaired, 0-1 loss, dimension 2": cm.TVRule(cm.PseudoDimension(2), levels=2),
        "Algorithm 2, 10 hypotheses, unknown space, uncentred bound": cm.IPMRule(cm.Massart(10, centred=False)),
        "The same, centred": cm.IPMRule(cm.Massart(10)),
        "Bernstein, 10 hypotheses": cm.BernsteinRule(10),
        "PAC-Bayes, 10 hypotheses": cm.PacBayesRule(10),
    }
    gains = 0.5, 0.1, 0.01
    lines = [[name, *(f"{cm.rows_needed(rule, gain):,}" for gain in gains)] for name, rule in rules.items()]
    return ["Rule", *(f"A gain of {gain}" for gain in gains)], lines


if __name__ == "__main__":
    arguments = section_parser(__doc__, [*SECTIONS, "rules-needed"]).parse_args()
    warnings.simplefilter("ignore", cm.CvxmonoWarning)
    table = load(arguments.folder, "magic")
    for section in arguments.only:
        if section == "rules-needed":
            publish(section, *best_cases())
        else:
            publish(section, HEADER, [line(rule, runs, *table) for rule, runs in SECTIONS[section].items()])

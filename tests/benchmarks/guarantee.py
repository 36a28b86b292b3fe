"""The guarantee and its price on independent rows. Some sections go into docs/price.md, and the others only print.

python -m tests.benchmarks.guarantee DATA_FOLDER [--only SECTION ...] [--jobs N]
"""

from functools import partial

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cvxmono as cm
from cvxmono.curves import MTHT
from tests.benchmarks import hard_cases, hard_data, price
from tests.benchmarks.publish import publish, section_parser
from tests.benchmarks.tables import BINARY, load
from tests.duels import BROKEN, SCENARIOS, ever_rises

PRICE_SEEDS, ERROR_SEEDS = 16, 9
SOUND_RUNS, BROKEN_RUNS = 600, 100
ERROR_ROWS = 4000
# With growing rounds there are 17 tests in 4,000 rows, so the last level bounds the whole run's risk by 0.05.
ROUNDS = {
    "MT_HT, rounds of 50": {},
    "Rounds of 500": {"round_rows": 500},
    "Rounds that grow by 1.25": {"growth": 1.25},
    "The same at level 0.05 / 17": {"growth": 1.25, "alpha": 0.05 / 17},
}


def excess_errors(X, y, seed, base):
    """Each wrapper's true error rate over that of plain refitting, minus one."""
    rows, error = price.drawn(X, y, ERROR_ROWS, seed), cm.ErrorRate()
    wrappers = [cm.MonotoneClassifier(base, "error", shuffle=False), *(MTHT(base, **each) for each in ROUNDS.values())]
    plain = error(price.refit(*rows), X, y)
    return [error(wrapper.fit(*rows), X, y) / plain - 1 for wrapper in wrappers]


def error_report(folder, n_jobs, base):
    tables = {name: load(folder, name) for name in BINARY}
    return price.medians(partial(excess_errors, base=base), tables, ["Monotone", *ROUNDS], ERROR_SEEDS, n_jobs)


def simulation_report(n_jobs):
    def share(rule, scenario, runs):
        rises = sum(Parallel(n_jobs)(delayed(ever_rises)(rule, scenario, seed) for seed in range(runs)))
        return f"{rises / runs:.1%} ({binomtest(int(rises), runs).proportion_ci().high:.1%})"

    rules = {
        "Betting": (cm.Betting(), SOUND_RUNS),
        "Betting without refunds": (cm.Betting(refund=False), SOUND_RUNS // 2),
        **{f"Broken: {fault}": (rule, BROKEN_RUNS) for fault, rule in BROKEN.items()},
    }
    rows = [
        [name, f"{runs:,}", *(share(rule, scenario, runs) for scenario in SCENARIOS.values())]
        for name, (rule, runs) in rules.items()
    ]
    return ["Rule", "Runs each", *np.char.capitalize(list(SCENARIOS))], rows


SECTIONS = {
    "price": lambda folder, jobs: price.report(price.shared_tables(folder), PRICE_SEEDS, jobs),
    "others": lambda folder, jobs: price.report(price.other_tables(), PRICE_SEEDS, jobs),
    "no-refund": lambda folder, jobs: price.report(price.shared_tables(folder), PRICE_SEEDS, jobs, refund=False),
    "error": partial(error_report, base=cm.RobustClassifier()),
    "error-plain": partial(error_report, base=make_pipeline(StandardScaler(), LogisticRegression())),
    "hard-data": lambda folder, jobs: hard_data.prices(),
    "rare-boosting": lambda folder, jobs: hard_data.rare_boosting(folder),
    "rises": lambda folder, jobs: hard_data.rises(folder),
    "deceptions": lambda folder, jobs: hard_data.deceptions(),
    "simulation": lambda folder, jobs: simulation_report(jobs),
    "hard-cases": lambda folder, jobs: hard_cases.report(folder, n_jobs=jobs),
}
PUBLISHED = "price", "rises", "deceptions", "simulation"

if __name__ == "__main__":
    parser = section_parser(__doc__, SECTIONS)
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    for section in arguments.only:
        publish(section, *SECTIONS[section](arguments.folder, arguments.jobs), write=section in PUBLISHED)

"""Streams that change: the guarded model's loss over that of the best plain refit, beside river.

python -m tests.benchmarks.drift DATA_FOLDER [--only SECTION]

Each model predicts 50 rows and then learns them, after a first batch of 1,000. The section drift-river needs
`pip install river`, and only prints.
"""

import time

import numpy as np

import cvxmono as cm
from tests.benchmarks.publish import publish, section_parser
from tests.benchmarks.tables import load
from tests.streams import jumping, turning

FIRST, STEP, REFIT = 1000, 50, 200
WINDOWS = 500, 2000, 8000, 10**9


def streams(folder, seed=100):
    position = np.arange(30_000)
    return {
        "No drift": turning(0 * position, seed),
        "A quarter turn every 10,000 rows": turning(np.pi / 2 * (position // 10_000), seed),
        "A steady half turn": turning(np.pi * position / 30_000, seed),
        **{name: load(folder, name) for name in ("rain", "electricity", "bike_sharing")},
    }


def further_streams(folder):
    """Several runs of each: California housing from five starts, and synthetic streams from three seeds."""
    position, seeds = np.arange(12_000), (100, 101, 102)
    houses, prices = load(folder, "california_housing")
    trends = [jumping(0 * position, seed) for seed in seeds]
    return {
        "california_housing": [(houses[at:], prices[at:]) for at in range(100, 1000, 200)],
        "A target, drawn anew every 900 rows": [jumping(position // 900, seed) for seed in seeds],
        "Every 4,000 rows": [jumping(position // 4000, seed) for seed in seeds],
        "Labels, drawn anew every 1,500 rows": [jumping(position // 1500, seed, True) for seed in seeds],
        "Two rules in turn, 2,000 rows each": [jumping(position // 2000 % 2, seed, True) for seed in seeds],
        "A target with a steady trend": [(X, y + position / 2000) for X, y in trends],
    }


def losses(y, guess):
    """The log loss floored at 0.01 of the second class's probability, or the plain squared error."""
    return (y - guess) ** 2 if y.dtype.kind == "f" else -np.log(np.maximum(np.where(y, guess, 1 - guess), 0.01))


def prequential(X, y, learn):
    """The mean loss and the seconds. `learn(start, stop)` takes new rows and returns the model to predict with."""
    began, guesses, model = time.perf_counter(), [], learn(0, FIRST)
    for start in range(FIRST, len(y), STEP):
        rows = X[start : start + STEP]
        guesses.append(model.predict(rows) if y.dtype.kind == "f" else model.predict_proba(rows)[:, 1])
        model = learn(start, start + STEP) or model
    return losses(y[FIRST:], np.concatenate(guesses)).mean(), time.perf_counter() - began


def refitted(X, y, window):
    kind = cm.RobustRegressor if y.dtype.kind == "f" else cm.RobustClassifier

    def learn(start, stop):
        rows = slice(max(stop - window, 0), stop)
        return None if stop % REFIT else kind().fit(X[rows], y[rows])

    return prequential(X, y, learn)


def guarded(X, y, **options):
    model = (cm.MonotoneRegressor if y.dtype.kind == "f" else cm.MonotoneClassifier)(**options)
    return *prequential(X, y, lambda start, stop: model.partial_fit(X[start:stop], y[start:stop])), model


class River:
    """A scaler and a linear model trained by gradient steps, which a drift detector on its errors may restart."""

    def __init__(self, X, y, optimiser, detect):
        from river import drift, linear_model, preprocessing

        self.X, self.y, self.regression = X, y, y.dtype.kind == "f"
        linear = (linear_model.LinearRegression if self.regression else linear_model.LogisticRegression)(optimiser)
        linear = preprocessing.TargetStandardScaler(linear) if self.regression else linear
        self.model, self.detector = preprocessing.StandardScaler() | linear, drift.ADWIN() if detect else None
        self.blank, self.scale = self.model.clone(), y[:FIRST].std()

    def predict(self, rows):
        return np.array([self._guess(dict(enumerate(row))) for row in rows.tolist()])

    def predict_proba(self, rows):
        return self.predict(rows)[:, None] * [-1, 1] + [1, 0]

    def learn(self, start, stop):
        for row, target in zip(self.X[start:stop].tolist(), self.y[start:stop].tolist(), strict=True):
            row = dict(enumerate(row))
            if self.detector is not None:
                before = self.detector.estimation
                self.detector.update(abs(target - self._guess(row)) / self.scale)
                if self.detector.drift_detected and self.detector.estimation > before:
                    self.model = self.blank.clone()
            self.model.learn_one(row, target if self.regression else bool(target))
        return self

    def _guess(self, row):
        return self.model.predict_one(row) if self.regression else self.model.predict_proba_one(row)[True]


def rivers(X, y, detect):
    """The least loss over a few optimisers, chosen with hindsight."""
    from river import optim

    optimisers = [*map(optim.SGD, (0.003, 0.01, 0.05)), *map(optim.Adam, (0.003, 0.02))]
    return min(prequential(X, y, River(X, y, each, detect).learn)[0] for each in optimisers)


def loss_row(name, X, y):
    refits = {window: refitted(X, y, window)[0] for window in WINDOWS}
    best = min(refits, key=refits.get)
    loss, _, model = guarded(X, y)
    return [
        name,
        "all" if best > len(y) else f"{best:,}",
        f"{loss / refits[best]:.2f}",
        f"{refits[WINDOWS[-1]] / refits[best]:.2f}",
        len(model.history_.alarms),
        len(model.history_.promotions),
    ]


def river_row(name, X, y):
    best = min(refitted(X, y, window)[0] for window in WINDOWS)
    return [name, *(f"{rivers(X, y, detect) / best:.2f}" for detect in (True, False))]


def further_row(name, *runs):
    ratios = [guarded(*run)[0] / min(refitted(*run, window)[0] for window in WINDOWS) for run in runs]
    return [name, len(runs), f"{np.median(ratios):.2f}", f"{max(ratios):.2f}"]


def time_row(name, X, y):
    best = min(WINDOWS, key=lambda window: refitted(X, y, window)[0])
    plain, ours = np.min([(refitted(X, y, best)[1], guarded(X, y)[1]) for _ in range(2)], axis=0)
    return [name, f"{ours:.2f} s", f"{plain:.2f} s", f"{ours / plain:.1f}"]


SECTIONS = {
    "drift": (streams, loss_row, ["Best window", "Guarded", "Refit on all rows", "Alarms", "Promotions"]),
    "drift-river": (streams, river_row, ["river with ADWIN", "river alone"]),
    "drift-further": (further_streams, further_row, ["Runs", "Median", "Worst"]),
    "drift-time": (streams, time_row, ["Guarded", "Refitting the best window", "Ratio"]),
}

if __name__ == "__main__":
    arguments = section_parser(__doc__, SECTIONS).parse_args()
    for section in arguments.only:
        cases, row, header = SECTIONS[section]
        lines = [row(name, *rows) for name, rows in cases(arguments.folder).items()]
        publish(section, ["Stream", *header], lines, write=section != "drift-river")

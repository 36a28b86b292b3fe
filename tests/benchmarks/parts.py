"""Time each part of a program beside the quickest plain peer: `python -m tests.benchmarks.parts [SECTION ...]`.

It writes its tables and its chart into the manual, unless it is given another seed. Linux or macOS.
"""

import argparse
from statistics import geometric_mean

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint

import cvxmono as cm
from tests.benchmarks.cases import drawn, from_grid
from tests.benchmarks.publish import DOCS, publish
from tests.benchmarks.shapes import COUNTED, SEED, quickest_peer, ratio
from tests.benchmarks.timing import measure

DRAWS = 30
LOSSES = "logistic", "squared", "poisson", "hinge"
SHAPES = {
    "Text, 25,000 x 20,000": ("text", 25_000, 20_000),
    "Dense, 4,000 x 1,500": ("dense", 4000, 1500),
    "Tall, 400,000 x 40": ("dense", 400_000, 40),
}
MANY_CLASSES = "8 classes, 15,000 x 150", ("dense", 15_000, 150, "multinomial")
PARTS = "Worst of 12 groups", "6 constraints", "2 unpenalised columns", "Norm bound", "Wasserstein", "Labels change"
PLAIN = "No part"


def settings_of(part, case, size, rng):
    """The settings, or None if the loss cannot have the part. `size` is the norm of the plain optimum."""
    rows, columns = case.X.shape
    ball = {"ball": case.ball()}
    if part == PLAIN:
        return ball
    if part == "Worst of 12 groups":
        return {"ball": cm.TV(1), "groups": rng.integers(12, size=rows)}
    if part == "6 constraints":  # two equalities, and four inequalities of which about half bind
        matrix = rng.standard_normal((6, columns))
        return ball | {"constraints": LinearConstraint(matrix, [0, 0, *[-np.inf] * 4], 0)}
    if part == "2 unpenalised columns":
        return ball | {"penalty_scale": 1.0 * (np.arange(columns) >= 2)}
    if part == "Norm bound":
        return ball | {"norm_bound": size / 2}
    if part == "Group lasso":
        labels = np.arange(columns) // 5
        largest = cm.Problem(case.X, case.y, case.loss, column_groups=labels).grid("l1", 1)[0]
        return ball | {"column_groups": labels, "l1": largest / 20}
    task = cm.Loss.named(case.loss).task
    if task == "multiclass" or case.loss in ("poisson", "squared_hinge"):
        return None
    radius = 0.02 / size  # which adds about 0.02 to the loss of the plain optimum
    if part == "Wasserstein":
        return {"ball": cm.Wasserstein(radius)}
    return {"ball": cm.Wasserstein(radius, label_cost=1)} if task == "binary" else None


def timed(case, settings):
    """The time of `Problem(...).solve()`, and the method that certified it."""
    return measure(lambda: cm.Problem(case.X, case.y, case.loss, **case.penalty | settings).solve().methods[-1][0], 10)


def plain_size(case):
    """The norm of the plain optimum, roughly. The hinge loss borrows that of the squared hinge, which is quicker."""
    loss = "squared_hinge" if case.loss == "hinge" else case.loss
    return float(np.linalg.norm(cm.Problem(case.X, case.y, loss, **case.penalty).solve(tol=1e-2).coef)) or 1.0


def table(seed):
    shapes = [(f"{name}, {loss}", (*shape, loss)) for loss in LOSSES for name, shape in SHAPES.items()]
    shapes.insert(len(SHAPES), MANY_CLASSES)
    lines, points, by_loss = [], {}, {}
    for name, shape in shapes:
        rng = np.random.default_rng(seed)
        case = drawn(*shape, rng, classes=8 if shape[3] == "multinomial" else 2)
        (peer, theirs), size, cells = quickest_peer(case), plain_size(case), []
        for part in PLAIN, *PARTS:
            settings = settings_of(part, case, size, rng)
            own = settings and timed(case, settings)
            cells.append(ratio(own, theirs) if own else "")
            if own and not theirs.note:
                points[name, part] = own.seconds / theirs.seconds
                by_loss.setdefault(case.loss.replace("multinomial", "logistic"), []).extend(
                    [points[name, part]] * (part != PLAIN)
                )
        lines.append([name, f"{peer}, {theirs}", *cells])
        print(*lines[-1], sep=" | ", flush=True)
    publish("parts", ["Program", "Peer", PLAIN, *PARTS], lines, seed == SEED)
    means = [[loss, len(each), f"{geometric_mean(each):.2f}", f"{max(each):.2f}"] for loss, each in by_loss.items()]
    publish("parts by loss", ["Loss", "Programs with a part", "Geometric mean", "Largest"], means, seed == SEED)
    if seed == SEED:
        chart(points).savefig(DOCS / "img" / "speed.png", dpi=120)


def chart(points):
    from matplotlib.figure import Figure

    names = list(dict.fromkeys(name for name, _ in points))
    figure = Figure(figsize=(8.5, 1.6 + 0.3 * len(names)), layout="constrained")
    ax = figure.subplots()
    ax.axvline(1, color="0.3", linewidth=1)
    for part, marker in zip((PLAIN, *PARTS), "osD^vPX", strict=True):
        found = [(value, names.index(name)) for (name, other), value in points.items() if other == part]
        style = {"color": "black", "s": 55, "zorder": 3} if part == PLAIN else {"s": 28, "alpha": 0.85, "zorder": 4}
        ax.scatter(*zip(*found, strict=True), marker=marker, label=part, **style)
    ticks = [0.125, 0.25, 0.5, 1, 2, 4, 8]
    ax.set(xscale="log", ylim=(len(names) - 0.5, -0.5), xlabel="Time over the quickest plain solver's (less is better)")
    ax.set_xticks(ticks, labels=map("{:g}".format, ticks))
    ax.set_yticks(range(len(names)), labels=names)
    ax.minorticks_off()
    ax.grid(axis="y", color="0.9")
    ax.set_title("A certified robust fit, beside a plain fit with no certificate", loc="left", fontsize="medium")
    figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize="small")
    return figure


def grid(seed):
    lines, ratios = [], []
    for draw in range(seed, seed + DRAWS):
        case, rng = (
            from_grid(draw, [("dense", "correlated"), ("one-hot", "text")][draw % 2]),
            np.random.default_rng(draw),
        )
        size, settings = plain_size(case), None
        while settings is None:
            part = rng.choice([PLAIN, "Group lasso", *PARTS])
            settings = settings_of(part, case, size, rng)
        (peer, theirs), own = quickest_peer(case, patience=2), timed(case, settings)
        lines.append([case.name, part, peer, theirs, own, ratio(own, theirs), own.result or "-"])
        ratios += [(own.seconds / theirs.seconds, theirs.seconds)] * (not theirs.note)
        print(*lines[-1], sep=" | ", flush=True)
    for label, least in ("all", 0), (f"those over {1000 * COUNTED:.0f} ms", COUNTED):
        counted = [each for each, seconds in ratios if seconds > least]
        mean = f"{geometric_mean(counted):.2f}"
        lines.append([f"Geometric mean, of peers that finished: {label} ({len(counted)})", "", "", "", "", mean, ""])
    publish("grid", ["Program", "Part", "Peer", "Its time", "cvxmono", "Ratio", "Method"], lines, seed == SEED)


def ordered(seed):
    lines, rows = [], 6000
    for kind, loss in ("dense", "squared"), ("dense", "logistic"), ("one-hot", "logistic"):
        times = []
        for columns in 300, 3000:
            case = drawn(kind, rows, columns, loss, np.random.default_rng(seed))
            steps = sparse.eye_array(columns - 1, columns) - sparse.eye_array(columns - 1, columns, k=1)
            times.append(timed(case, {"ball": case.ball(), "constraints": LinearConstraint(steps, ub=0)}))
        lines.append([f"{kind}, {loss}", *times, ratio(times[1], times[0])])
    publish("ordered", [f"{rows:,} rows", "300 columns", "3,000 columns", "Ratio"], lines, seed == SEED)


def main():
    sections = {each.__name__: each for each in (table, grid, ordered)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(sections)}; by default all")
    parser.add_argument("--seed", type=int, default=SEED)
    arguments = parser.parse_args()
    for name in arguments.sections or sections:
        sections[name](arguments.seed)


if __name__ == "__main__":
    main()

"""Exact risk curves, by enumerating every sample of a small discrete distribution.

The samples of one size form a layer. An edge joins a sample to each sample of the next layer that it can grow into,
so a run is a path through the layers, and one pass over the edges gives the mean and the chance of a rise.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import binom, gammaln
from sklearn.utils import check_scalar

from ..data.tables.arrays import Floats, Indices
from ..errors import InputError
from .distributions import Discrete
from .parallel import run_all
from .result import RiskCurve, rises
from .trials import STREAMED, Trial, prepare

# What else one unit of `limit` pays for. Either costs about as much time as one small fit.
EDGE_CELLS_PER_FIT = 100
ROWS_PER_FIT = 1000
ORDER_CHECKS = 16


@dataclass(frozen=True)
class _Layer:
    """`edges[i, j]` is the sample that sample i of the last layer becomes by extension j, which has `chances[j]`."""

    edges: Indices
    chances: Floats
    risks: Floats


def exact_risk_curve(
    learner: Any,
    distribution: Discrete,
    sizes: ArrayLike,
    *,
    risk: Any = "auto",
    ordered: bool = True,
    limit: int = 100_000,
    runs: int = 100,
    stream: bool | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> RiskCurve:
    """Compute a learner's expected risk, and the probability that a run ever rises, with no sampling error.

    Args:
        learner: As in `risk_curve`. A randomised learner is measured at one seed, except that the coin of
            `ExactlyMonotone` is averaged out.
        distribution: A `Population` or a `LossTable` with few points.
        sizes: The row counts at which to measure, in rising order.
        risk: As in `risk_curve`.
        ordered: Whether the order of the rows can matter to the learner. m points make m^n ordered samples of
            n rows, but only about n^(m - 1) unordered ones. False is spot-checked on reversed samples.
        limit: The most fits to make. A larger job is refused before it starts.
        runs: How many single runs to keep for display. No other figure depends on them.
        stream: As in `risk_curve`.
        random_state: Picks the single runs, and seeds each `random_state` of the learner that is None.
        n_jobs: As in `risk_curve`.
        progress: Whether to show a progress bar.

    Raises:
        InputError: If the job exceeds `limit`, or if `ordered` is False and order proves to matter.
    """
    if not isinstance(distribution, Discrete):
        raise InputError("Only a Population or a LossTable can be enumerated. Use risk_curve for a sampler.")
    if not ordered and isinstance(learner, STREAMED):
        raise InputError(f"{type(learner).__name__} depends on the order of its rows, so it needs ordered=True.")
    trial, sizes = prepare(learner, distribution, sizes, risk, stream, exact=True)
    check_scalar(runs, "runs", (int, np.integer), min_val=0)
    support = np.flatnonzero(distribution.probabilities)
    _check_work(len(support), sizes, ordered, limit)
    rng = np.random.default_rng(random_state)
    job = _Enumeration(
        trial=trial,
        distribution=distribution,
        support=support,
        sizes=sizes,
        seed=int(rng.integers(2**63)),
        n_jobs=n_jobs,
        progress=progress,
    )
    layers = list(job.sequences() if ordered else job.multisets())

    mean, mass = np.empty(len(sizes)), np.ones(1)
    paths, kept = np.zeros(runs, dtype=int), np.empty((runs, len(sizes)))
    for position, layer in enumerate(layers):
        mass = _carry(np.outer(mass, layer.chances), layer)
        mean[position] = mass @ layer.risks
        paths = layer.edges[paths, rng.choice(len(layer.chances), runs, p=layer.chances)]
        kept[:, position] = layer.risks[paths]
    return RiskCurve(sizes, mean, np.zeros_like(mean), kept, *_rising(layers, mean), trial.label, exact=True)


@dataclass(frozen=True)
class _Enumeration:
    trial: Trial
    distribution: Discrete
    support: Indices
    sizes: Indices
    seed: int
    n_jobs: int | None
    progress: bool

    def sequences(self) -> Iterator[_Layer]:
        """Layers of ordered samples, each in lexicographic order."""
        points, longest = len(self.support), int(self.sizes[-1])
        # Sequence i is the first to have its beginning of a given size when i is a multiple of that size's stride.
        strides = points ** (longest - self.sizes)
        wanted = (np.arange(points**longest)[:, None] % strides == 0) | self.trial.stream
        samples = (np.array(rows, dtype=np.intp) for rows in product(self.support, repeat=longest))
        risks = np.empty(wanted.shape)
        risks[wanted] = self._risks(zip(samples, (self.sizes[row] for row in wanted), strict=True), len(wanted))

        for size, added, column in zip(self.sizes, np.diff(self.sizes, prepend=0), range(len(strides)), strict=True):
            chances = np.prod(list(product(self.distribution.probabilities[self.support], repeat=added)), axis=1)
            yield _Layer(np.arange(points**size).reshape(-1, len(chances)), chances, risks[:: strides[column], column])

    def multisets(self) -> Iterator[_Layer]:
        """Layers of unordered samples, each held as a count per point."""
        points = len(self.support)
        counts = np.zeros((1, points), dtype=np.intp)
        links = []
        samples = list[Indices]()
        for added in np.diff(self.sizes, prepend=0):
            extensions = _compositions(added, points)
            counts, edges = np.unique((counts[:, None] + extensions).reshape(-1, points), axis=0, return_inverse=True)
            logs = extensions @ np.log(self.distribution.probabilities[self.support]) - gammaln(extensions + 1).sum(1)
            chances = np.exp(logs - logs.max())
            links.append((edges.reshape(-1, len(chances)), chances / chances.sum(), len(samples)))
            samples.extend(counts)

        checked = np.unique(np.linspace(0, len(samples) - 1, ORDER_CHECKS).astype(int))
        orders = [(each, 1) for each in samples] + [(samples[index], -1) for index in checked]
        jobs = ((np.repeat(self.support, each)[::way], each.sum(keepdims=True)) for each, way in orders)
        risks, reversed_risks = np.split(self._risks(jobs, len(orders)), [len(samples)])
        if not np.allclose(risks[checked], reversed_risks, rtol=1e-6, atol=1e-9 * np.abs(risks).max()):
            raise InputError("This learner's risk changes with the order of its rows, so it needs ordered=True.")
        for edges, chances, first in links:
            yield _Layer(edges, chances, risks[first : first + edges.max() + 1])

    def _risks(self, jobs: Iterator[tuple[Indices, Indices]], total: int) -> Floats:
        arguments = ((self.distribution.take(points), sizes, self.seed) for points, sizes in jobs)
        return np.concatenate(run_all(self.trial, arguments, total, self.n_jobs, self.progress))


def _carry(flow: Floats, layer: _Layer) -> Floats:
    """Sum the probability on each edge into the sample that the edge leads to."""
    return np.bincount(layer.edges.ravel(), flow.ravel(), len(layer.risks)).astype(float)


def _rising(layers: list[_Layer], mean: Floats) -> tuple[float, float]:
    """The probability that a run ever rises, and the largest rise."""
    share = largest = 0.0
    unrisen, before = np.ones(1), np.array([np.inf])
    for layer in layers:
        flow, steps = np.outer(unrisen, layer.chances), layer.risks[layer.edges] - before[:, None]
        rising = rises(steps, mean)
        share += flow[rising].sum()
        largest = steps[rising].max(initial=largest)
        unrisen, before = _carry(flow * ~rising, layer), layer.risks
    return min(float(share), 1.0), float(largest)


def _compositions(total: int, parts: int) -> Indices:
    """Every way to write `total` as an ordered sum of `parts` counts, by stars and bars."""
    bars = np.array(list(combinations(range(total + parts - 1), parts - 1)), dtype=np.intp)
    return np.diff(bars, prepend=-1, append=total + parts - 1) - 1


def _check_work(points: int, sizes: Indices, ordered: bool, limit: int) -> None:
    with np.errstate(over="ignore"):
        if ordered:
            samples, cells = np.float64(points) ** sizes, 0.0
        else:
            samples = binom(sizes + points - 1, points - 1)
            cells = points * np.append(1, samples[:-1]) @ binom(np.diff(sizes, prepend=0) + points - 1, points - 1)
        work = max(samples.sum(), samples @ sizes / ROWS_PER_FIT, cells / EDGE_CELLS_PER_FIT)
    if not work <= limit:
        amount = f"{work:.3g}" if np.isfinite(work) else "more than 1e308"
        advice = "pass ordered=False if the learner ignores row order, " if ordered else ""
        raise InputError(
            f"Enumerating up to {sizes[-1]:,} rows from {points:,} points is the work of {amount} fits, above "
            f"limit={limit:,}. Use fewer rows or points, {advice}raise limit, or sample with risk_curve."
        )

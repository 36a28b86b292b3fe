"""A risk curve, and what counts as a rise."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import binomtest, t

from ..data.tables.arrays import Floats, Indices, Mask
from ..display import Displayed, Table


def rises(steps: Floats, mean: Floats) -> Mask:
    """Which changes in risk are increases beyond rounding, on a curve with this mean."""
    return steps > 1e-10 * np.abs(mean).max()


@dataclass(frozen=True, repr=False, eq=False)
class RiskCurve(Displayed):
    """True risk against the number of rows, in the risk's usual units.

    A rise is an increase from one of `sizes` to the next; what happens between two sizes is not seen.

    Attributes:
        sizes: The row counts.
        mean: The expected risk at each size.
        error: The standard error of `mean`; zero if the curve is exact.
        runs: Single runs, one a row. An exact curve holds a random sample of its runs.
        rising_share: The share of runs that ever rise; their probability if the curve is exact.
        largest_rise: The largest rise in any run, or 0.
        label: The name of the risk.
        exact: Whether every possible sample was enumerated.
    """

    sizes: Indices
    mean: Floats
    error: Floats
    runs: Floats
    rising_share: float
    largest_rise: float
    label: str
    exact: bool

    @property
    def run_rises(self) -> Mask:
        """A Boolean for each entry of `runs`: whether the run rose on reaching that size."""
        return rises(np.diff(self.runs, prepend=self.runs[:, :1]), self.mean)

    @property
    def mean_rises(self) -> Indices:
        """The sizes at which the expected risk rises.

        On a sampled curve these are the steps that pass a paired t-test, at a level of 5% for all steps together.
        """
        steps = np.diff(self.mean)
        if not self.exact and len(steps):
            count = len(self.runs)
            steps -= t.isf(0.05 / len(steps), count - 1) * np.diff(self.runs).std(axis=0, ddof=1) / np.sqrt(count)
        return self.sizes[1:][rises(steps, self.mean)]

    @property
    def rising_interval(self) -> tuple[float, float]:
        """The 95% Clopper-Pearson interval for `rising_share`; a single point if the curve is exact."""
        if self.exact:
            return self.rising_share, self.rising_share
        low, high = binomtest(round(self.rising_share * len(self.runs)), len(self.runs)).proportion_ci()
        return float(low), float(high)

    def table(self) -> dict[str, Any]:
        """The curve as columns, ready for `pandas.DataFrame`."""
        return {"rows": self.sizes, "mean": self.mean, "error": self.error}

    def _tables(self) -> list[Table]:
        interval = "" if self.exact else " (95% interval {:.1%} to {:.1%})".format(*self.rising_interval)
        facts = [
            (f"Mean at n = {self.sizes[0]:,}", self._estimate(0)),
            (f"Mean at n = {self.sizes[-1]:,}", self._estimate(-1)),
            ("Steps where the mean rises", f"{len(self.mean_rises)} of {len(self.sizes) - 1}"),
            ("Runs that ever rise", f"{100 * self.rising_share:.3g}%{interval}"),
            ("Largest rise", self.largest_rise),
        ]
        return [Table(facts, title=f"{self.label}, {'exact' if self.exact else f'{len(self.runs):,} runs'}")]

    def _estimate(self, position: int) -> str:
        return f"{self.mean[position]:.6g}" + ("" if self.exact else f" ± {self.error[position]:.2g}")

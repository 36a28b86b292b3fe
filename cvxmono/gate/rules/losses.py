"""What rules judge on: one model's losses, and the summary of two models' difference."""

from dataclasses import dataclass

import numpy as np

from ...data.tables.arrays import Floats
from ...errors import CertificateError, InputError


def check_losses(values: Floats) -> None:
    """Refuse NaN and anything outside [0, 1], for which no rule has a guarantee."""
    # On a few values these cost a quarter of `min` and `max`, and they too stop at NaN.
    if values.size and not (values.item(values.argmin()) >= 0 and values.item(values.argmax()) <= 1):
        outside = values[~((values >= 0) & (values <= 1))]
        raise InputError(f"A rule needs losses in [0, 1], but got {outside[0]}. Scale the loss.")


@dataclass(frozen=True)
class Losses:
    """One model's losses on a stretch of rows.

    Attributes:
        values: A loss per row, or per point of the sample space when `counts` is given.
        counts: How often each point occurs in the stretch; None means once each.
        variances: For a model that draws a hypothesis at random, the variance of each loss over that draw.
        divergence: KL(model || prior), if the hypotheses have a prior.
    """

    values: Floats
    counts: Floats | None = None
    variances: Floats | None = None
    divergence: float | None = None

    def __post_init__(self) -> None:
        check_losses(self.values)

    @property
    def weights(self) -> Floats:
        """The empirical distribution over `values`."""
        counts = np.ones(len(self.values)) if self.counts is None else self.counts
        return counts / counts.sum()


@dataclass(frozen=True, slots=True)
class Comparison:
    """Two models on the same rows, with g = loss(challenger) - loss(incumbent).

    It is the certificate of every rule whose robust value is a formula in these numbers.

    Attributes:
        challenger_risk: The challenger's mean loss.
        incumbent_risk: The incumbent's mean loss.
        variance: The variance of g, over the rows and over the draws of random models.
        spread: max g - min g on the rows, unless the learner cannot tell it from running sums.
        divergence: The sum of the two models' divergences from the prior, if there is one.
        random: Whether either model draws its hypothesis at random.
    """

    challenger_risk: float
    incumbent_risk: float
    variance: float
    spread: float | None
    divergence: float | None = None
    random: bool = False

    @classmethod
    def of(cls, challenger: Losses, incumbent: Losses) -> "Comparison":
        """Sum up two models' losses on the same rows."""
        weights, difference = incumbent.weights, challenger.values - incumbent.values
        draws = [weights @ model.variances for model in (challenger, incumbent) if model.variances is not None]
        seen = difference[weights > 0]
        first, second = challenger.divergence, incumbent.divergence
        return cls(
            challenger_risk=float(weights @ challenger.values),
            incumbent_risk=float(weights @ incumbent.values),
            variance=float(weights @ (difference - weights @ difference) ** 2 + sum(draws)),
            spread=float(seen.max() - seen.min()),
            divergence=None if first is None or second is None else first + second,
            random=bool(draws),
        )

    @property
    def mean(self) -> float:
        """The mean of g."""
        return self.challenger_risk - self.incumbent_risk

    def verify(self, challenger: Losses, incumbent: Losses) -> None:
        """Recompute every number from the two models' losses.

        Raises:
            CertificateError: If one of them differs.
        """
        truth = Comparison.of(challenger, incumbent)
        for name in self.__slots__:
            claimed, found = getattr(self, name), getattr(truth, name)
            if claimed == found or (name == "spread" and claimed is None):
                continue
            if claimed is None or found is None or not abs(claimed - found) <= 1e-9:
                raise CertificateError(f"The certificate gives {name} = {claimed}, but the losses give {found}.")

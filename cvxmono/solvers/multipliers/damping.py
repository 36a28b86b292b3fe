"""What is added to the Hessian's diagonal. Without a ridge or any curved row, a step would be endless."""

from dataclasses import dataclass

from ...data.tables.arrays import Floats

FIRST = 0.01  # where the Hessian may be singular
IDLE = 1e-3  # the curvature that is credited to a column whose rows do not bend
IDLE_WITH_KINKS = 1.0  # since they will bend once it moves
ROUNDING = 1e-8  # of the diagonal, which keeps the Hessian positive in single precision
GOOD = 0.5  # of its expected gain, from which a step lowers the damping
RELAXED = 0.25  # by this factor
POOR = 0.2  # of that gain, below which a step raises it
RAISED = 3.0
FAILED = 0.01  # below which it raises it far
RAISED_FAR = 20.0
AFTER_A_POOR_STEP = 1e-4  # at least, so that one such step undoes many good ones
STUCK = 1e4  # which only step after step that fails can reach


@dataclass
class Damping:
    """Levenberg and Marquardt's rule.

    Attributes:
        share: The part of the Hessian's diagonal that is added to it.
        is_kinked: Whether the loss has kinks.
        stays_singular: Whether the Hessian can be singular to the end, as a lasso's can.
        gained: What all steps have gained.
    """

    share: float
    is_kinked: bool
    stays_singular: bool
    gained: float = 0.0

    @property
    def is_stuck(self) -> bool:
        return self.share > STUCK

    def added_to(self, diagonal: Floats) -> Floats:
        """The amount for each column."""
        idle = IDLE_WITH_KINKS if self.is_kinked else IDLE
        return self.share * (diagonal + idle) + ROUNDING * (diagonal + IDLE / 10)

    def adapt(self, gained: float, expected: float) -> None:
        """Damp the next step less if the last gained about what it was expected to, and more if it gained little."""
        self.gained += gained
        if gained > GOOD * abs(expected):
            self.share = max(RELAXED * self.share, self._least_after(gained))
        elif gained <= 0 or (self.share and gained < POOR * expected):
            factor = RAISED if gained > FAILED * abs(expected) else RAISED_FAR
            self.share = max(factor * self.share, AFTER_A_POOR_STEP)

    def _least_after(self, gained: float) -> float:
        """On a singular Hessian the share may fall only as fast as the gradient does."""
        if not self.stays_singular:
            return 0.0
        return min(FIRST * (gained / self.gained) ** 0.5, self.share)

"""One family of errors and warnings."""

from typing import Any

__all__ = [
    "CertificateError",
    "CvxmonoError",
    "CvxmonoWarning",
    "InfeasibleError",
    "InputError",
    "NoMinimiserError",
    "SolverError",
]


class CvxmonoError(Exception):
    """The base of every error that cvxmono raises on purpose."""


class InputError(CvxmonoError, ValueError):
    """Data or settings that cannot be used; the message names the cause."""


class InfeasibleError(InputError):
    """No coefficients meet all the constraints.

    Attributes:
        constraints: The positions of the linear constraints that are in conflict.
        multipliers: The proof m, one entry per constraint. The constraints imply `m . A w <= sum max(m lb, m ub)`,
            and no w within the bounds and the norm bound meets that.
    """

    def __init__(self, message: str, constraints: Any = None, multipliers: Any = None, limits: Any = None) -> None:
        super().__init__(message)
        self.constraints, self.multipliers, self._limits = constraints, multipliers, limits

    def verify(self) -> None:
        """Check the proof with no solver, or raise `CertificateError`."""
        if not self._limits.refuted_by(self.multipliers):
            raise CertificateError("The multipliers do not prove that the constraints are in conflict.")


class CertificateError(CvxmonoError):
    """A certificate does not prove what it claims, or its file cannot be read."""


class SolverError(CvxmonoError, RuntimeError):
    """No backend proved its answer optimal.

    Attributes:
        best: The certificate of the best point found, whose gap is too wide, or None if there was no point.
    """

    def __init__(self, message: str, best: Any = None) -> None:
        super().__init__(message)
        self.best = best


class NoMinimiserError(SolverError):
    """The objective keeps falling as the coefficients grow, so no point is optimal.

    Attributes:
        direction: The proof: a change of the coefficients, and then of the intercept if there is one. Every limit
            allows it without end, no penalty grows along it, no row's loss rises, and some rows' losses fall.
    """

    def __init__(self, message: str, proof: Any = None) -> None:
        super().__init__(message)
        self._proof = proof

    @property
    def direction(self) -> Any:
        return self._proof.direction

    def verify(self, X: Any, y: Any) -> None:
        """Check the direction on the data with no solver, or raise `CertificateError`."""
        self._proof.verify(X, y)


class CvxmonoWarning(UserWarning):
    """The result is right, but probably not what the caller wanted."""

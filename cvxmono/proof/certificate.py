"""A proof that a point is optimal, which anyone can check against the data."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..data.arrays import Floats, Indices, as_shares
from ..display import Displayed, Table
from ..program.objective import Objective
from ..storage import Stored, files
from . import certificate_file, summary
from .audit import audit, check_shapes
from .judge import Answer


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Stored, Displayed, Answer, record="certificate"):
    """`lower <= optimum <= upper`, with everything but the data that is needed to check it.

    Attributes:
        coef: The coefficients at which the objective is `upper`.
        intercept: The intercept there.
        weights: The adversary's distribution q, one entry per row.
        slopes: A slope of each row's loss; the dual variables are `weights * slopes`.
        lower: No coefficients have an objective below this.
        upper: The objective at `coef` and `intercept`.
        slope: How fast the optimum grows with the radius.
        residual: The largest relative miss of a dual equality, which is at rounding level.
        objective: The loss, ball and penalty of the program.
        sample_weight: The caller's row weights, if any.
        checksum: A weighted sum of each column of X and of y, which ties the certificate to its data.
        feature_names: The names of the columns, if X had any.
    """

    lower: float
    upper: float
    slope: float
    residual: float
    objective: Objective
    sample_weight: Floats | None
    checksum: Floats
    feature_names: tuple[str, ...] | None = None

    @property
    def gap(self) -> float:
        """How far from optimal the point can be."""
        return self.upper - self.lower

    @property
    def shares(self) -> Floats:
        """The reference weights p, which the adversary starts from."""
        return as_shares(self.sample_weight, len(self.weights), "sample_weight")

    @property
    def raised(self) -> Indices:
        """The positions of the rows to which the adversary adds weight, the largest gain first."""
        return self._moved(1)

    @property
    def dropped(self) -> Indices:
        """The positions of the rows from which the adversary takes weight, the largest loss of weight first."""
        return self._moved(-1)

    def table(self, X: Any = None, y: Any = None) -> dict[str, Any]:
        """One line per row of the data, in its order: `pandas.DataFrame(certificate.table())`.

        The columns are `share` (p), `weight` (q) and `status`: "raised", "dropped", "kept", or "absent" for a sample
        weight of zero. Given the data, it verifies the certificate and adds each row's `loss`.
        """
        shares = self.shares
        status = np.where(shares > 0, "kept", "absent").astype(object)
        status[self.raised], status[self.dropped] = "raised", "dropped"
        columns = {"share": shares, "weight": self.weights.copy(), "status": status}
        if X is not None or y is not None:
            rows = audit(self, X, y)
            columns["loss"] = np.full(len(shares), np.nan)
            columns["loss"][rows.present] = self.objective.loss.value(
                rows.table.times(self.coef) + self.intercept, rows.y
            )
        return columns

    def to_json(self) -> str:
        """The certificate as versioned JSON. It holds a few numbers per row, but not the data."""
        return certificate_file.dumps(self)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read what `to_json` wrote. Only `verify` shows that its claims are true.

        Raises:
            CertificateError: If the text is truncated, altered, or of an unknown version.
        """
        certificate = cls(**certificate_file.loads(text))
        check_shapes(certificate)
        return certificate

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_json` to a file, which keeps its mode or is private, and is replaced only once complete."""
        files.save(path, (self.to_json() + "\n").encode())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a file that `save` wrote, as `from_json` does."""
        return cls.from_json(Path(path).read_bytes())

    def verify(self, X: Any, y: Any) -> None:
        """Recompute both bounds from the data, with no solver. If X has column names, they must be the certified ones.

        Raises:
            CertificateError: If the data is not the certified data, or the bounds do not follow from it.
        """
        audit(self, X, y)

    def _moved(self, sign: int) -> Indices:
        shares = self.shares
        change = sign * (self.weights - shares)
        relative = np.divide(change, shares, out=np.zeros_like(change), where=shares > 0)
        # A solve that stops at a small gap leaves every weight slightly moved, which is not the adversary's choice.
        moved = np.flatnonzero(relative > max(0.01 * min(relative.max(), 1), 1e-12))
        return moved[np.argsort(-change[moved], kind="stable")]

    def _tables(self) -> list[Table]:
        return summary.tables(self)

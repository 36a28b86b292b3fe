"""A proof that a point is optimal, which anyone can check against the data."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..data.tables.arrays import Floats, Indices, as_shares
from ..display import Displayed, Table
from ..errors import CertificateError, InputError
from ..program.balls import Ball
from ..program.losses import Loss
from ..program.losses.base import as_loss
from ..storage import Stored, files
from . import certificate_file, summary
from .audit import audit, check_shapes
from .claim import Claim


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Stored, Displayed, Claim, record="certificate", version=3):
    """`lower <= optimum <= upper`, with everything but the data that is needed to check it.

    Attributes:
        coef: The coefficients at which the objective is `upper`.
        intercept: The intercept there.
        weights: The adversary's distribution q, one entry per row.
        slopes: A slope of each row's loss; the dual variables are `weights * slopes`.
        lower: No coefficients have an objective below this.
        upper: The objective at `coef` and `intercept`, plus any charge for the rounding of the scores.
        slope: How fast the optimum grows with the radius.
        residual: The largest relative miss of a dual equality, which is at rounding level.
        objective: The loss, ball and penalty of the program.
        sample_weight: The caller's row weights, if any.
        checksum: A weighted sum of each column of X and of y, which ties the certificate to its data.
        feature_names: The names of the columns, if X had any.
        multipliers: One per linear constraint, or None. Raising the end that binds by h changes the optimum by about
            `-multiplier * h`, so a multiplier is positive at an upper end, negative at a lower one, and otherwise 0.
        bound_multipliers: The same for `bounds`, in the shape of `coef`. None if an earlier release wrote it.
        norm_multiplier: The same for `norm_bound`.
        group_losses: The mean loss of each group, in the order of `group_table`, or None.
        offset: The caller's offsets, if any, with 0 for a row of weight zero.
        moves: The dual variables of a Wasserstein adversary, or None.
        ball_duals: For a ball that is written in cvxpy, the dual variables that bound its worst case. Otherwise None.
    """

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

    @property
    def binding(self) -> Indices:
        """The positions of the linear constraints that hold the point in place."""
        return np.flatnonzero([] if self.multipliers is None else self.multipliers)

    @property
    def group_weights(self) -> Floats | None:
        """The adversary's weight on each group, in the order of `group_table`, or None."""
        return self.objective.groups.totals(self.weights) if self.objective.groups else None

    def constraint_table(self) -> dict[str, Any]:
        """One line per linear constraint: its `lower` end, `value`, `upper` end and `multiplier`."""
        if (linear := self.objective.penalty.constraints) is None:
            raise InputError("The program has no linear constraints.")
        ends = {"lower": linear.lower.copy(), "value": linear.rows @ self.coef.ravel(), "upper": linear.upper.copy()}
        return ends | {"multiplier": np.array(self.multipliers)}

    def group_table(self) -> dict[str, Any]:
        """One line per group, sorted by label: the `group`, its `share`, the adversary's `weight` and its `loss`."""
        if (groups := self.objective.groups) is None:
            raise InputError("The program has no groups.")
        shares = {"group": groups.labels.copy(), "share": groups.totals(self.shares), "weight": self.group_weights}
        return shares | {"loss": np.array(self.group_losses)}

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
            columns["loss"][rows.present] = self.objective.loss.value(rows.scores(self.coef, self.intercept), rows.y)
        return columns

    def to_json(self) -> str:
        """The certificate as versioned JSON. It holds a few numbers per row, but not the data."""
        return certificate_file.dumps(self)

    @classmethod
    def from_json(cls, text: str | bytes, *, loss: Loss | None = None, ball: Ball | None = None) -> Self:
        """Read what `to_json` wrote. Only `verify` shows that its claims are true.

        A file holds no code. So if its loss or ball was written in cvxpy, give that again, here or to `verify`.

        Raises:
            CertificateError: If the text is truncated, altered, or of an unknown version.
        """
        certificate = cls(**certificate_file.loads(text))
        check_shapes(certificate)
        return certificate._with_parts(loss, ball)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_json` to a file, which keeps its mode or is private, and is replaced only once complete."""
        files.save(path, (self.to_json() + "\n").encode())

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, loss: Loss | None = None, ball: Ball | None = None) -> Self:
        """Read a file that `save` wrote, as `from_json` does."""
        return cls.from_json(Path(path).read_bytes(), loss=loss, ball=ball)

    def verify(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        *,
        offset: Any = None,
        loss: Loss | None = None,
        ball: Ball | None = None,
    ) -> None:
        """Recompute both bounds from the data, with no solver. If X has column names, they must be the certified ones.

        The certificate holds the whole program. Pass `groups`, `offset`, `loss` or `ball` to check that they are yours.
        A loss or ball in cvxpy must be passed if the certificate was loaded without it.

        Raises:
            CertificateError: If the data is not the certified data, or the bounds do not follow from it.
        """
        audit(self._with_parts(loss, ball), X, y, groups, offset)

    def _with_parts(self, loss: Loss | None, ball: Ball | None) -> Self:
        """The certificate with the caller's loss and ball in place of its own, which they must match."""
        if loss is None and ball is None:
            return self
        own = self.objective
        given = replace(own, loss=own.loss if loss is None else as_loss(loss), ball=own.ball if ball is None else ball)
        for certified, part in (own.loss, given.loss), (own.ball, given.ball):
            if not certified.matches(part):
                raise CertificateError(f"The certificate is for {certified}, not {part}.")
        return replace(self, objective=given)

    def _moved(self, sign: int) -> Indices:
        shares = self.shares
        change = sign * (self.weights - shares)
        relative = np.divide(change, shares, out=np.zeros_like(change), where=shares > 0)
        # A solve that stops at a small gap leaves every weight slightly moved, which is not the adversary's choice.
        moved = np.flatnonzero(relative > max(0.01 * min(relative.max(), 1), 1e-12))
        return moved[np.argsort(-change[moved], kind="stable")]

    def _tables(self) -> list[Table]:
        return summary.tables(self)

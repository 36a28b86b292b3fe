"""A proof that a point is optimal, which anyone can check against the data."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..data.arrays import Floats, Indices, as_shares
from ..data.frames import column_names
from ..display import Displayed, Table
from ..errors import CertificateError, InputError
from ..program.objective import Objective, Rows
from ..storage import Stored, files
from . import certificate_file
from .judge import Answer, Bracket, judge
from .rounding import of_a_sum

_SHOWN = 5  # rows raised, and rows dropped, in a display
_SHOWN_COLUMNS = 12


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
            rows = self._verified(X, y)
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
        certificate._check_shapes()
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
        self._verified(X, y)

    def _verified(self, X: Any, y: Any) -> Rows:
        self._check_shapes()
        try:
            rows = Rows.checked(X, y, self.sample_weight, self.objective.loss, copy=False)
        except InputError as error:
            raise CertificateError(f"This is not the certified data: {error}") from error
        self._check_layout(rows, column_names(X))
        sizes = np.append(rows.norms, np.linalg.norm(rows.y)) * math.sqrt(len(rows.y))
        if not np.all(np.abs(checksum(rows) - self.checksum) <= 1e-12 * sizes):
            raise CertificateError("This is not the certified data: its values or their order differ.")
        if np.any(self.weights[~rows.present]) or np.any(self.slopes[~rows.present]):
            raise CertificateError("The weights or slopes use a row whose sample weight is zero.")

        answer = Answer(self.coef, self.intercept, self.weights[rows.present], self.slopes[rows.present])
        try:
            with np.errstate(all="ignore"):
                self._check_claims(judge(self.objective, rows, answer), rows)
        except (ArithmeticError, ValueError) as error:
            raise CertificateError(f"The certificate's numbers cannot be worked with: {error}") from error
        return rows

    def _check_claims(self, found: Bracket, rows: Rows) -> None:
        # X'a is a sum of terms that cancel, so the lower bound's last digits depend on the layout of X and the machine.
        # Its allowance is a part of the lower bound itself, which a poor point cannot inflate.
        most = 1e-7 * abs(found.lower) + 1e-9 * rows.typical_loss(self.objective.loss)
        slack = min(2e-8 * abs(found.upper) + 8 * found.noise, most)
        if not self.upper >= found.upper - 1e-11 * abs(found.upper) - 8 * found.noise:
            raise CertificateError(f"The upper bound is stated as {self.upper}, but the data gives {found.upper}.")
        if not self.lower <= min(found.lower + slack, self.upper):
            raise CertificateError(f"The lower bound is stated as {self.lower}, but the data gives {found.lower}.")
        # The slope is a difference of single losses, so it carries far more rounding than their mean does.
        if not math.isclose(self.slope, found.slope, rel_tol=1e-6, abs_tol=1e-6 * abs(found.upper) + 1e6 * found.noise):
            raise CertificateError(f"The slope is stated as {self.slope}, but the data gives {found.slope}.")
        close = math.isclose(self.residual, found.residual, rel_tol=1e-3, abs_tol=2 * of_a_sum(len(rows.y)))
        if not (close and self.residual >= 0):
            raise CertificateError(f"The residual is stated as {self.residual}, but the data gives {found.residual}.")

    def _check_shapes(self) -> None:
        shape, count = self.objective.penalty.scale.shape, np.size(self.weights)
        classes, task = self.objective.classes, self.objective.loss.task
        if np.ndim(classes) != (task != "regression") or shape[1:] != (
            np.shape(classes) if task == "multiclass" else ()
        ):
            raise CertificateError(f"The certificate's classes, {classes}, do not fit its loss and coefficients.")
        if (
            self.feature_names is not None
            and [isinstance(name, str) for name in self.feature_names] != [True] * shape[0]
        ):
            raise CertificateError(f"The certificate's feature_names must be {shape[0]} pieces of text.")
        expected = {"coef": shape, "intercept": shape[1:], "weights": (count,), "slopes": (count, *shape[1:])}
        expected["checksum"] = (shape[0] + 1,)
        if self.sample_weight is not None:
            expected["sample_weight"] = (count,)
        for name, size in expected.items():
            if np.shape(values := getattr(self, name)) != size or not np.isfinite(values).all():
                raise CertificateError(f"The certificate's {name} must be finite, and of shape {size}.")

    def _check_layout(self, rows: Rows, names: tuple[str, ...] | None) -> None:
        found, certified = (len(rows.present), rows.X.shape[1]), (len(self.weights), len(self.coef))
        if found != certified:
            raise CertificateError(f"This is not the certified data: X has shape {found}, not {certified}.")
        if names and self.feature_names and names != tuple(self.feature_names):
            at = next(at for at, name in enumerate(names) if name != self.feature_names[at])
            raise CertificateError(f"Column {at} is certified as {self.feature_names[at]!r}, but X has {names[at]!r}.")
        if not np.array_equal(rows.classes, self.objective.classes):
            raise CertificateError(f"The certified classes are {self.objective.classes}, not {rows.classes}.")

    def _moved(self, sign: int) -> Indices:
        shares = self.shares
        change = sign * (self.weights - shares)
        relative = np.divide(change, shares, out=np.zeros_like(change), where=shares > 0)
        # A solve that stops at a small gap leaves every weight slightly moved, which is not the adversary's choice.
        moved = np.flatnonzero(relative > max(0.01 * min(relative.max(), 1), 1e-12))
        return moved[np.argsort(-change[moved], kind="stable")]

    def _tables(self) -> list[Table]:
        objective, penalty, shares = self.objective, self.objective.penalty, self.shares
        raised, dropped = self.raised, self.dropped
        terms = {"l2": penalty.l2, "l1": penalty.l1, "norm_bound": penalty.norm_bound}
        limits = [f"{name}={value:.6g}" for name, value in terms.items() if 0 < value < np.inf]
        summary = [
            ("loss", objective.loss),
            ("ball", objective.ball),
            ("penalty", ", ".join(limits + ["bounds"] * penalty.boxed) or "none"),
            ("lower", f"{self.lower:.10g}"),
            ("upper", f"{self.upper:.10g}"),
            ("gap", f"{self.gap:.2g}"),
            ("slope in the radius", self.slope),
            ("rows", f"{len(shares):,}, of which {len(raised):,} raised and {len(dropped):,} dropped"),
        ]
        moved: list[tuple[object, ...]] = []
        for status, rows in ("raised", raised), ("dropped", dropped):
            moved += [(row, status, shares[row], self.weights[row]) for row in rows[:_SHOWN]]
            if len(rows) > _SHOWN:
                moved.append(("...", f"{len(rows) - _SHOWN:,} more", None, None))
        adversary = [Table(moved, ("row", "status", "share", "weight"), "Adversary")] if moved else []
        return [Table(summary, title="Certificate: lower <= optimum <= upper"), *adversary, self._coefficients()]

    def _coefficients(self) -> Table:
        width = len(self.coef)
        names = self.feature_names or [f"x{column}" for column in range(min(width, _SHOWN_COLUMNS))]
        shown = self.coef.reshape(width, -1)[:_SHOWN_COLUMNS, :_SHOWN]
        header = ["coef"] if self.coef.ndim == 1 else [str(label) for label in self.objective.classes[:_SHOWN]]
        lines = [(name, *values) for name, values in zip(names, shown, strict=False)]
        if width > _SHOWN_COLUMNS:
            lines.append((f"... {width - _SHOWN_COLUMNS:,} more", *[None] * len(header)))
        if self.objective.fit_intercept:
            lines.append(("(intercept)", *np.ravel(self.intercept)[:_SHOWN]))
        classes = np.size(self.intercept)
        title = f"Coefficients of the first {_SHOWN} of {classes} classes" if classes > _SHOWN else "Coefficients"
        return Table(lines, ("column", *header), title)


def checksum(rows: Rows) -> Floats:
    """Column sums under uneven row weights: blind to layout and last digits, unlike a hash, and far quicker."""
    probe = np.arange(len(rows.y)) * ((math.sqrt(5) - 1) / 2)
    probe += 0.5 - np.floor(probe)
    return np.concatenate([rows.table.total(lambda X, part: part @ X, probe), [probe @ rows.y]])

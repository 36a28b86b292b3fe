"""What `inference` returns."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from ..data.tables.arrays import Floats, as_number
from ..display import Displayed, Table
from ..errors import InputError
from ..program.objective import Rows
from ..proof import Certificate
from . import limits, sandwich
from .leave_out import LeaveOut
from .point import Point

_SHOWN = 60  # lines of a printed table


class Inference(Displayed):
    """How far the optimum would move with other rows. `Problem.inference` and the robust estimators make it.

    The parameters are the coefficients and then the intercept, if there is one. For the multinomial loss each is a row
    with an entry for each class. The result holds a copy of X, from which it finds `influence` and `held_out` when
    they are first asked for.

    Attributes:
        estimates: The parameters. On very many rows they may be nearer the optimum than `tol` brought the fit.
        covariance: Their sandwich covariance, in the order of `estimates.ravel()`.
        names: The name of each coefficient's column, and "intercept".
        classes: The class of each column of `estimates` for the multinomial loss, and otherwise None.
        level: The chance with which an interval covers its parameter.
        clusters: The number of independent clusters, or None if the rows are independent.
    """

    def __init__(
        self,
        certificate: Certificate,
        rows: Rows,
        level: float = 0.95,
        clusters: Any = None,
        repeats: bool = False,
        *,
        balanced: bool = False,
    ) -> None:
        self.level = as_number(level, "level", high=1, strict=True)
        objective, coef = certificate.objective, certificate.coef
        if coef.size > sandwich.LARGEST:
            raise InputError(f"Inference takes up to {sandwich.LARGEST:,} coefficients, but there are {coef.size:,}.")
        _check_same_rows(certificate, rows)
        point = Point.of(certificate, rows, balanced)
        limits.refuse_selection(point)
        limits.refuse_vanishing_rates(point)
        adversary, found = sandwich.adversary_at(point), sandwich.clusters_of(point, clusters)
        weights = certificate.sample_weight
        counts = weights[rows.present] if repeats and weights is not None else None

        spread = sandwich.covariance(point, adversary, found, counts)
        self.covariance, self._freedom = spread.matrix, spread.freedom
        self.clusters = None if found is None else len(found.labels)
        self.estimates = _estimates(point, spread.shortfall)
        self.classes = objective.classes if coef.ndim == 2 else None
        columns = certificate.feature_names or [f"x{column}" for column in range(len(coef))]
        self.names = (*columns, "intercept") if objective.fit_intercept else tuple(columns)
        self._leave_out = LeaveOut(point, adversary)

    @property
    def std_errors(self) -> Floats:
        """The standard error of each parameter, which assumes no model for the noise.

        It is NaN for one that rests on rows that it fits exactly, as a category of one row does.
        """
        return np.sqrt(np.maximum(self.covariance.diagonal(), 0)).reshape(self.estimates.shape)

    @property
    def intervals(self) -> Floats:
        """The low and the high end for each parameter, on the last axis."""
        reach = stdtrit(self._freedom, (1 + self.level) / 2).reshape(self.estimates.shape) * self.std_errors
        return np.stack([self.estimates - reach, self.estimates + reach], axis=-1)

    @cached_property
    def deviations(self) -> Floats:
        """The standard deviation of each column of X, by which coefficients can be compared."""
        point = self._leave_out.point
        design = point.design
        shares = point.rows.shares
        columns = len(point.certificate.coef)
        variances = np.maximum(design.gram(shares).diagonal() - design.gradient(shares) ** 2, 0)
        return np.sqrt(variances[:columns]) / point.coef_map.diagonal().reshape(columns, -1)[:, 0]

    @cached_property
    def influence(self) -> Floats:
        """Row i holds the parameters less those of the fit without row i: zero if its weight is."""
        influence = self._leave_out.point.rows.expand(self._leave_out.influence())
        return influence.reshape(-1, *self.estimates.shape)

    @cached_property
    def held_out(self) -> Floats:
        """Each row's loss under the fit without it. NaN if its weight is zero, or it alone settles a parameter."""
        rows = self._leave_out.point.rows
        return np.where(rows.present, rows.expand(self._leave_out.held_out()), np.nan)

    def table(self) -> dict[str, Any]:
        """One line per parameter: `pandas.DataFrame(found.table())`.

        The columns are `name`, `class` for the multinomial loss, `estimate`, `std_error`, `low`, `high`, and the
        two-sided `p_value` of the hypothesis that the parameter is zero.
        """
        estimates, errors = self.estimates.ravel(), self.std_errors.ravel()
        columns: dict[str, Any] = {"name": np.repeat(np.array(self.names, object), len(estimates) // len(self.names))}
        if self.classes is not None:
            columns["class"] = np.tile(self.classes, len(self.names))
        low, high = self.intervals.reshape(-1, 2).T
        # A parameter that the program fixes has no test.
        sizes = np.divide(np.abs(estimates), errors, out=np.full(len(errors), np.nan), where=errors > 0)
        columns |= {"estimate": estimates.copy(), "std_error": errors, "low": low, "high": high}
        return columns | {"p_value": 2 * stdtr(self._freedom, -sizes)}

    def row_table(self, top: int | None = 10) -> dict[str, Any]:
        """The `top` most influential rows, or all of them, the most influential first.

        The columns are the position of the `row`, the `name` of the parameter that it moves most, that `shift` in
        standard errors, and the row's `loss` and `held_out` loss.
        """
        errors, point = self.std_errors.ravel(), self._leave_out.point
        shifts = self.influence.reshape(-1, len(errors)) / np.where(errors > 0, errors, np.inf)
        moved = np.abs(shifts).argmax(axis=1)
        shift = shifts[np.arange(len(shifts)), moved]
        count = None if top is None else int(as_number(top, "top"))
        rows = np.argsort(-np.nan_to_num(np.abs(shift), nan=np.inf), kind="stable")[:count]
        losses = np.where(point.rows.present, point.rows.expand(point.losses), np.nan)
        names = self.table()["name"][moved[rows]]
        return {"row": rows, "name": names, "shift": shift[rows], "loss": losses[rows], "held_out": self.held_out[rows]}

    def _tables(self) -> list[Table]:
        columns, point = self.table(), self._leave_out.point
        shown = [_printed(name, column[:_SHOWN]) for name, column in columns.items()]
        lines = list(zip(*shown, strict=True))
        title = f"{self.level * 100:g}% intervals from {len(point.scores):,} rows"
        if self.clusters is not None:
            title += f" in {self.clusters:,} clusters"
        if point.objective.penalty.l2:
            title += ", for the penalised optimum"
        if np.isnan(self.std_errors).any():
            title += ". nan: it fits its few rows exactly, so they show no noise"
        if (count := len(columns["name"])) > _SHOWN:
            title += f". The first {_SHOWN} of {count:,} lines; table() has all"
        return [Table(lines, list(columns), title)]


def _check_same_rows(certificate: Certificate, rows: Rows) -> None:
    """The checksum, which the caller has compared, covers only X and y."""
    if len(certificate.weights) != len(rows.present):
        raise InputError("This solution is of other data. Pass one that this problem found.")
    offset = None if certificate.offset is None else certificate.offset[rows.present]
    same_weights = np.allclose(certificate.shares[rows.present], rows.shares, rtol=1e-9, atol=0)
    if not (same_weights and np.array_equal(offset, rows.offset)):  # type: ignore[arg-type]
        raise InputError("This solution is of other weights or offsets. Pass one that this problem found.")


def _printed(name: str, column: NDArray[Any]) -> list[Any]:
    digits = 2 if name == "p_value" else 4
    return [f"{cell:.{digits}g}" if isinstance(cell, float) else cell for cell in column.tolist()]


def _estimates(point: Point, shortfall: Floats) -> Floats:
    """With no part along the shifts that a softmax ignores, which a solver leaves to chance."""
    certificate = point.certificate
    estimates = certificate.coef.copy()
    if point.objective.fit_intercept:
        estimates = np.concatenate([estimates, [certificate.intercept]])
    shifts = limits.idle_shifts(point, limits.stated_equalities(point))
    return estimates + (shortfall - shifts.T @ (shifts @ estimates.ravel())).reshape(estimates.shape)

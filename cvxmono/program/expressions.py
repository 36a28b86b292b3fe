"""A user's cvxpy expression: checked once by cvxpy's rules, and then evaluated with no variable and no solver."""

import math
import pickle
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..data.matrices.table import as_dense
from ..data.tables.arrays import Floats
from ..errors import CertificateError, InputError
from ..storage import Stored

Evaluator = Callable[[Floats], Any]
# The atoms with `f(c x) = c^k f(x)` for some k, by the names of their classes.
HOMOGENEOUS = {"abs", "max", "maximum", "min", "minimum", "norm1", "norm_inf", "pnorm", "sum_largest"}
HOMOGENEOUS |= {"power", "quad_over_lin"}


@dataclass(frozen=True, repr=False)
class Formula(Stored, record="formula"):
    """A function that builds an expression, and that expression as text. A certificate's file holds only the text."""

    function: Callable[..., Any] | None
    text: str

    def __call__(self, *arguments: Any) -> Any:
        if self.function is None:
            raise CertificateError(
                f"A file holds no code, so this certificate lacks its cvxpy expression, {self.text}. "
                "Pass it to `load` or `verify`, as loss= or ball=."
            )
        return self.function(*arguments)

    @cached_property
    def kept(self) -> list[Any]:
        """What was built from it lately, for the parts that share it. It is never saved."""
        return []

    def __repr__(self) -> str:
        return self.text

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __getstate__(self) -> Any:
        import cloudpickle  # the function is usually a lambda, which `pickle` refuses

        return self._version, {"function": cloudpickle.dumps(self.function), "text": self.text}

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)
        vars(self)["function"] = pickle.loads(vars(self)["function"])


def spelt(expression: Any) -> str:
    """An expression as one short line."""
    text = " ".join(str(expression).split())
    text = re.sub(r"Promote\(([^(),]*), \([\d, ]*\)\)", r"\1", text).replace("+ -", "- ")
    text = re.sub(r"\[[-\d\s.,e+\[\]]*\]", "[...]", text)
    return text if len(text) <= 120 else text[:117] + "..."


def check_convex(expression: Any, variable: Any, what: str) -> None:
    """Refuse all but an expression in this one variable that cvxpy's rules prove convex."""
    import cvxpy as cp

    if not isinstance(expression, cp.Expression):
        raise InputError(f"The {what} must be a cvxpy expression, not {type(expression).__name__}.")
    if [each.id for each in expression.variables()] != [variable.id]:
        raise InputError(f"The {what} must depend on {variable.name()}, and on no other cvxpy variable.")
    if expression.parameters():
        raise InputError(f"The {what} holds a cvxpy Parameter, which could change under a certificate. Use its value.")
    if expression.is_convex():
        return
    if expression.is_concave():
        raise InputError(f"The {what} is not convex: {spelt(expression)} is concave.")
    culprit = expression
    while broken := [each for each in culprit.args if not each.is_dcp()]:
        culprit = broken[0]
    parts = " and ".join(each.curvature.lower() for each in culprit.args)
    raise InputError(
        f"The {what} is not convex by cvxpy's DCP rules: {spelt(culprit)} applies {type(culprit).__name__} to "
        f"{parts} arguments. If it is convex, write it with other atoms."
    )


def evaluator(expression: Any) -> Evaluator:
    """The expression's value at a value of its one variable, which is infinite outside its domain.

    It is many times quicker than setting the variable, and is safe on threads.
    """
    value, limits = _compiled(expression), [_compiled(excess) for excess in domain_of(expression)]

    def evaluate(point: Floats) -> Any:
        with np.errstate(all="ignore"):
            found = np.asarray(value(point), dtype=float)
            outside = np.isnan(found)
            for limit in limits:
                outside |= _for_each_entry(np.asarray(limit(point)) > 0, found.shape)
        return np.where(outside, np.inf, found)

    return evaluate


def domain_of(expression: Any) -> list[Any]:
    """Expressions that are at most 0 exactly on its domain."""
    from cvxpy.constraints import Inequality, NonNeg

    excesses = []
    for limit in expression.domain:
        if not isinstance(limit, Inequality | NonNeg):
            raise InputError(f"{spelt(expression)} has a domain of matrices, which is not supported.")
        excess = limit.expr if isinstance(limit, Inequality) else -limit.expr
        if excess.variables() and not excess.is_nonpos():
            excesses.append(excess)
    return excesses


def balanced(expression: Any, point: Floats) -> Any:
    """The same function, in which each atom that lets a factor be taken out has a size of about 1 at this point.

    A solver has a variable for each atom, and loses its accuracy if those are far from 1.
    """
    if expression.is_affine():
        return expression
    arguments = [balanced(each, point) for each in expression.args]
    kind = type(expression).__name__.lower().removesuffix("approx").removesuffix("atom")
    if kind == "quadform" and expression.is_atom_convex():
        return balanced(_as_squares(*expression.args), point)
    with np.errstate(all="ignore"):
        if kind == "huber":
            return _balanced_huber(expression, arguments[0], point)
        if kind in HOMOGENEOUS:
            return _balanced_atom(expression, kind, arguments, point)
    return expression.copy(arguments)


def _balanced_huber(atom: Any, argument: Any, point: Floats) -> Any:
    size = _size(_compiled(atom.args[0])(point)) or 1.0
    # A threshold that nothing reaches would only spoil the scale. A lower one never raises the function.
    return size**2 * type(atom)(argument / size, min(atom.M.value / size, 1e3))


def _balanced_atom(atom: Any, kind: str, arguments: list[Any], point: Floats) -> Any:
    """`size^degree * atom(arguments / size)`. Doubling the arguments shows the degree."""
    values = [_compiled(each)(point) for each in atom.args]
    # The constant of a sum of squares stays. That of any other atom is scaled with its other arguments.
    scaled = [not (kind == "quad_over_lin" and each.is_constant()) for each in arguments]
    once, twice = (_size(_at_scale(atom, values, scaled, factor)) for factor in (1, 2))
    if not (once and twice and once != twice):
        return atom.copy(arguments)
    degree = round(math.log2(twice / once), 12)
    size = once ** (1 / degree)
    if kind == "power":
        return _power_by_entry(atom, arguments[0], np.where(values[0] != 0, np.abs(values[0]), size), degree)
    arguments = [each / size if moves else each for each, moves in zip(arguments, scaled, strict=True)]
    return size**degree * atom.copy(arguments)


def _power_by_entry(atom: Any, argument: Any, sizes: Floats, degree: float) -> Any:
    """Each entry has a cone of its own, and under uneven shares their sizes lie far apart."""
    import cvxpy as cp

    return cp.multiply(sizes**degree, atom.copy([cp.multiply(1 / sizes, argument)]))


def _as_squares(vector: Any, matrix: Any) -> Any:
    """A quadratic form. cvxpy's own factorisation refuses a kernel matrix, whose least eigenvalues are rounding."""
    import cvxpy as cp

    sizes, directions = np.linalg.eigh(as_dense(matrix.value))
    rounding = len(sizes) * np.finfo(float).eps * np.abs(sizes).max()
    if sizes.min() < -rounding:
        raise InputError(f"A quadratic form is not convex: its matrix has the eigenvalue {sizes.min():.3g}.")
    kept = sizes >= rounding
    return cp.sum_squares((directions[:, kept] * np.sqrt(sizes[kept])).T @ vector)


def _at_scale(atom: Any, values: list[Any], scaled: list[bool], factor: float) -> Floats:
    found = atom.numeric([each * factor if moves else each for each, moves in zip(values, scaled, strict=True)])
    return np.nan_to_num(found, posinf=0, neginf=0)


def _size(values: Floats) -> float:
    return float(np.abs(values).mean())


def _compiled(expression: Any) -> Evaluator:
    import cvxpy as cp

    if not expression.variables():
        constant = expression.value
        return lambda point: constant
    if isinstance(expression, cp.Variable):
        return lambda point: point
    if not hasattr(expression, "numeric"):
        raise InputError(f"{spelt(expression)} is no cvxpy atom, so only a solver could evaluate it.")
    arguments = [_compiled(each) for each in expression.args]
    return lambda point: expression.numeric([argument(point) for argument in arguments])


def _for_each_entry(broken: Any, shape: tuple[int, ...]) -> Any:
    """Whether any limit is broken: for one number, or for each row of a vector."""
    if broken.shape == shape:
        return broken
    if not shape or shape[0] not in broken.shape:
        return broken.any()
    return np.moveaxis(broken, broken.shape.index(shape[0]), 0).reshape(shape[0], -1).any(axis=1)

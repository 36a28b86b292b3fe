"""Rough seconds for the heavy operations, on one core. Only their ratios matter, and only to within a factor of two."""

from ..data.matrices.table import Table

CALL = 5e-5  # the interpreter's share of a few dozen NumPy calls
DENSE_ENTRY = 1.3e-10  # a product with a vector, which waits for memory
SPARSE_ENTRY = 8e-10
SCORE = 1e-9  # a few passes over an array of scores or coefficients
MULTIPLY = 1.2e-11  # one term of a product of dense matrices in single precision, counting both halves if symmetric
SPARSE_MULTIPLY = 4e-9


def product(table: Table, classes: int) -> float:
    """`A theta`, or `A' duals`. A product with several vectors has a slower routine than one with a single vector."""
    if table.is_sparse:
        each = SPARSE_ENTRY if classes == 1 else SPARSE_ENTRY * (1.5 + classes / 4)
    else:
        each = DENSE_ENTRY * min(classes, 2) + 2 * MULTIPLY * classes
    return table.latency + table.entries * each


def iteration(table: Table, classes: int) -> float:
    """One of conjugate gradients."""
    count, width = table.shape
    calls = 3 * CALL if table.is_sparse else CALL
    return calls + 2 * product(table, classes) + SCORE * classes * (count + 6 * width)


def gram(table: Table, rows: int, size: int) -> float:
    """A Gram matrix of some rows, with `size` unknowns."""
    if table.is_sparse and size <= table.shape[1] + 1:
        return 8 * CALL + rows * (table.entries / table.shape[0]) ** 2 * SPARSE_MULTIPLY + size**2 * 4 * SCORE
    return 4 * CALL + rows * size * (size * MULTIPLY + SCORE)


def gram_rows(table: Table, size: int, seconds: float) -> int:
    """How many rows a Gram matrix can take in that time."""
    return int(seconds / (gram(table, 1, size) - gram(table, 0, size) + 1e-12))


def cholesky(size: int) -> float:
    return CALL + size**2 * (size * MULTIPLY / 2 + 4 * SCORE)


def kernel(table: Table, rows: int) -> float:
    """The products of some rows with each other, and their Cholesky factor."""
    each = table.entries / table.shape[0]
    pair = min(each, 4) * 2 * SPARSE_MULTIPLY if table.is_sparse else 2 * MULTIPLY * each
    return rows**2 * pair + rows * each * 3 * SCORE + cholesky(rows)


def stiff_rows(table: Table, seconds: float) -> int:
    """How many rows a kernel can take in that time."""
    return next((rows for rows in (1000, 700, 500, 350, 250, 180, 120) if kernel(table, rows) < seconds), 80)


def are_few_groups(table: Table, count: int) -> bool:
    """Whether a dense row for each group, and the kernel of those, cost no more than an iteration or so."""
    return count * table.shape[1] * (SCORE + 2 * MULTIPLY * count) + cholesky(count) < 2 * iteration(table, 1)


def step(table: Table, classes: int) -> float:
    """The work of a Newton step of the method of multipliers, conjugate gradients aside."""
    count, width = table.shape
    return 15 * CALL + 4 * product(table, classes) + SCORE * (count * (25 + 12 * classes) + 20 * width * classes)

"""Seeded streams, and ways to feed and score them."""

import numpy as np


def turning(angles, seed, columns=10, strength=3.0):
    """Logistic labels whose coefficients have turned by each row's angle."""
    rng = np.random.default_rng(seed)
    plane = np.linalg.qr(rng.normal(size=(columns, 2)))[0]
    X = rng.normal(size=(len(angles), columns))
    along, across = (X @ plane).T
    return X, (strength * (np.cos(angles) * along + np.sin(angles) * across) + rng.logistic(size=len(X)) > 0).astype(
        int
    )


def jumping(regimes, seed, labels=False, columns=8):
    """A linear signal with coefficients of its own for each row's regime, and noise of about the size of one."""
    rng = np.random.default_rng(seed)
    X, coefs = rng.normal(size=(len(regimes), columns)), rng.normal(size=(regimes.max() + 1, columns))
    signal = np.einsum("ij,ij->i", X, coefs[regimes])
    return X, 1 * (signal + rng.logistic(size=len(X)) > 0) if labels else signal + rng.normal(size=len(X))


def rare(rows, share, seed, columns=10):
    """Logistic labels of which about `share` are positive. The coefficients do not depend on the seed."""
    rng, coef = np.random.default_rng(seed), np.linspace(-1, 1, columns)
    X = rng.normal(size=(rows, columns))
    return X, (X @ coef * 1.2 / np.linalg.norm(coef) + np.log(share) - 0.65 + rng.logistic(size=rows) > 0).astype(int)


def linear(rows, noise, seed, columns=30):
    """A linear target of variance 1, plus noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    return X, X @ np.cos(np.arange(columns)) * (2 / columns) ** 0.5 + noise * rng.normal(size=rows)


def skewed(rows, seed, sigma=1.5, columns=10):
    """A lognormal target, of whose logarithm's variance the columns explain half."""
    X, y = linear(rows, 1.0, seed, columns)
    return X, np.exp(sigma * y / 2**0.5)


def counts(rows, seed, columns=8):
    """Poisson counts with a weak signal."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    return X, rng.poisson(np.exp(0.35 * X[:, 0] + 0.25 * X[:, 1] * X[:, 2].clip(-1, 1))).astype(float)


def feed(model, X, y, size, start=0, **columns):
    """Give the rows from `start` on to `partial_fit` in batches, with any weights, groups or IDs."""
    for first in range(start, len(y), size):
        rows = slice(first, min(first + size, len(y)))
        model.partial_fit(X[rows], y[rows], **{name: values[rows] for name, values in columns.items()})
    return model

"""A prior over all vectors of floats, under which short numbers are likely. It makes linear models a countable class.

    prior = 1 / ((m + 1) C(m, s))  *  product over the s non-zero entries of  P(exponent) P(digits) / (2 mantissas)

An entry is a sign, a binary exponent, and a mantissa whose first and last of `digits` binary digits are 1. No scale is
assumed: the exponents -1,000 and 1,000 cost 19 bits, and those from -5 to 5 at most 6.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln

# Place n = 0, 1, ... has the probability `c / ((n + c) (n + c + 1))`. Half of the mass lies on the first c places.
EXPONENT_PLACES = 8
DIGIT_PLACES = 2


def code_length(values: ArrayLike) -> float:
    """`-ln prior(values)`, in nats. Over all vectors of one length, `exp(-code_length)` sums to at most 1."""
    flat = np.ravel(values).astype(float)
    fractions, exponents = np.frexp(np.abs(flat[flat != 0]))
    mantissas = (fractions * 2**53).astype(np.int64)
    digits = 53 - np.log2(mantissas & -mantissas)
    entries = _place(2 * np.abs(exponents) - (exponents > 0), EXPONENT_PLACES) + _place(digits - 1, DIGIT_PLACES)
    signs_and_mantissas = math.log(2) * np.maximum(digits - 1, 1)
    return float(np.sum(entries + signs_and_mantissas) - betaln(len(digits) + 1, len(flat) - len(digits) + 1))


def _place(places: ArrayLike, half: int) -> np.ndarray:
    shifted = np.add(places, float(half))
    return np.log(shifted * (shifted + 1) / half)

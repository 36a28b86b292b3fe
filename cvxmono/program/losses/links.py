"""How a regression's score stands for its target."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit


class Link(NamedTuple):
    """`score = forward(prediction)` and `prediction = inverse(score)`."""

    forward: Callable[[Any], Any]
    inverse: Callable[[Any], Any]


IDENTITY = Link(np.asarray, np.asarray)
LOG = Link(np.log, np.exp)
LOGIT = Link(logit, expit)

"""Certified distributionally robust linear models that never get worse with more data."""

from .balls import *
from .certificate import Certificate
from .errors import CertificateError, CvxmonoError, CvxmonoWarning, InputError, NoMinimiserError, SolverError
from .estimators import *
from .finite import *
from .losses import *
from .problem import Problem, Solution
from .risks import *
from .rules import *

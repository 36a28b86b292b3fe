"""Certified distributionally robust linear models that never get worse with more data."""

from . import curves, plots
from .balls import *
from .certificate import Certificate
from .driver import Geometric
from .errors import CertificateError, CvxmonoError, CvxmonoWarning, InputError, NoMinimiserError, SolverError
from .estimators import *
from .finite import *
from .history import Decision, History
from .losses import *
from .problem import Problem
from .risks import *
from .rules import *
from .solution import Path, Solution

"""Certified distributionally robust linear models that never get worse with more data."""

from .errors import CertificateError, CvxmonoError, CvxmonoWarning, InputError, NoMinimiserError, SolverError
from .estimators import *
from .finite import *
from .rules import *

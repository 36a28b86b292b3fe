"""Certified distributionally robust linear models that never get worse with more data."""

from . import curves, errors, estimators, gate, migration, papers, plots, proof, storage
from .errors import *
from .estimators import *
from .gate import *
from .inference import Inference
from .papers import *
from .problem import Problem
from .program import balls, losses
from .program.balls import *
from .program.losses import *
from .proof import *
from .solvers.conic import ConvexProgram

__version__ = "0.3.0"

__all__ = ["ConvexProgram", "Inference", "Problem", "__version__", "curves", "plots"]
__all__ += errors.__all__
__all__ += losses.__all__
__all__ += balls.__all__
__all__ += proof.__all__
__all__ += gate.__all__
__all__ += papers.__all__
__all__ += estimators.__all__

storage.publish(__name__, curves.__name__, plots.__name__)
migration.install()

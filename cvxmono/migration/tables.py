"""`TableEncoder`, as release 0.1.0 pickled it."""

from typing import Any

from ..estimators import TableEncoder

MOVED: dict[str, Any] = {"estimators.encoder": [TableEncoder]}

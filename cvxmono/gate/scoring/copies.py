"""Copies of models, which neither their owner nor the user of a result can change."""

import copy
from typing import Any

from ...errors import InputError
from ...proof import Certificate


class KeepsRows:
    """A model that holds its training rows, and can give a copy that does not."""

    def export(self) -> Any:
        """The model without its rows."""
        raise NotImplementedError


def frozen_copy(model: Any) -> Any:
    """A copy of a user's fitted model. One of ours that keeps its rows is copied without them."""
    if isinstance(model, KeepsRows):
        return model.export()
    try:
        return copy.deepcopy(model)
    except (TypeError, AttributeError, RuntimeError, copy.Error) as error:
        raise InputError(
            f"The {type(model).__name__} cannot be copied, so it could change in the middle of a duel: {error}. "
            "Give its predictions to a cvxmono.Referee, which holds no model."
        ) from error


def scrubbed(model: Any) -> Any:
    """A copy with no stored rows and no certificate at any depth. A certificate's slopes reveal each row's target."""
    copies: dict[int, Any] = {}
    whole = copy.deepcopy(model, copies)
    replacements: dict[int, Any] = {id(part): None for part in copies.values() if isinstance(part, Certificate)}
    for part in copies.values():
        if isinstance(part, KeepsRows) and hasattr(part, "n_samples_seen_"):
            replacements[id(part)] = part.export()
    return copy.deepcopy(whole, replacements) if replacements else whole

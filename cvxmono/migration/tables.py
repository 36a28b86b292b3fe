"""`TableEncoder` and the robust estimators, as earlier releases pickled them."""

from dataclasses import replace
from typing import Any

from ..data.tables import containers
from ..data.tables.forms import Form
from ..estimators import TableEncoder
from ..estimators.encoder.categories import Categories
from ..estimators.encoder.quantities import Quantity
from ..storage.records import Fields, upgrade

MOVED: dict[str, Any] = {"estimators.encoder": [TableEncoder]}


def form_of(old: Any) -> Any:
    """Today's form of a table, from a pandas frame that held the first value of each column, or from None."""
    if (table := containers.form_of(old)) is None:
        return None
    # One object says nothing of the others in its column, which the model therefore got as they came.
    vague = [
        name for name, form in table.forms.items() if form.holds not in ("text", "blank") and old[name].dtype == object
    ]
    return replace(table, forms=table.forms | {name: Form("other", None) for name in vague})


@upgrade("encoder", 1)
def _encoder(old: Fields) -> Fields:
    """A fitted encoder goes on giving what it gave: dense output, and categories that match letter for letter."""
    fields: Fields = {"kinds": None, "decimal": None, "day_first": None, "sparse_output": "auto"} | old
    if (first_values := fields.pop("specimen_", None)) is None:
        return fields
    medians, categories = fields.pop("medians_"), fields.pop("categories_")
    encodings = [
        Categories(str(name), tuple(categories[at]), None, usual_unknown=1.0)
        if at in categories
        else Quantity(str(name), "blank" if cells.isna().all() else "number", medians[at])
        for at, (name, cells) in enumerate(first_values.items())
    ]
    return fields | {"_encodings": tuple(encodings), "sparse_output_": False}


@upgrade("encoder", 2)
def _encoder_with_its_container(old: Fields) -> Fields:
    """The choice of `set_output` was stored only under scikit-learn's own name."""
    container = old.get("_sklearn_output_config", {}).get("transform")
    return old if container is None else old | {"_container": container}


@upgrade("encoder", 3)
def _encoder_without_references(old: Fields) -> Fields:
    return {"reference": False} | old


@upgrade("categories", 1)
def _categories_without_a_reference(old: Fields) -> Fields:
    return {"reference": None} | old


@upgrade("robust", 2)
def _without_column_groups(old: Fields) -> Fields:
    """A classifier finds `class_weight` on its class."""
    return {"column_groups": None} | old

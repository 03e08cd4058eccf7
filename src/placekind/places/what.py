"""Ask what kind of place a name is."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from placekind.errors import PlacekindError
from placekind.estimator.model import Model
from placekind.estimator.precedents import reasons
from placekind.knowledge.builtin import NAMES
from placekind.places.model import PlaceModel, PlaceOptions
from placekind.storage import load
from placekind.tables.cells import whole_characters
from placekind.tables.values import clean_text


def what(
    names: str | Sequence[str],
    *,
    near: tuple[float, float] | None = None,
    categories: Any = None,
    model: str | Path | None = None,
) -> list[dict[str, Any]]:
    """Give an answer for each name in each taxonomy, with the keys that `explain` adds.

    Args:
        names: One name, or several. Each is answered as if it were the only one.
        near: A longitude and a latitude, since a word can mean another kind of place elsewhere.
        categories: A list to choose from, in place of the built-in taxonomies.
        model: The folder of a trained model to ask, in place of the built-in taxonomies.
    """
    listed = [names] if isinstance(names, str) else names
    texts = clean_text(pl.Series(map(whole_characters, listed), dtype=pl.String))
    if (texts == "").any():
        raise PlacekindError('A name is empty. Give one, such as "Harbor Point Plumbing".')
    if near and not (abs(near[0]) <= 180 and abs(near[1]) <= 90):
        raise PlacekindError("A position is a longitude and then a latitude, such as 24.94,60.17.")
    lon, lat = (pl.lit(degrees, pl.Float64) for degrees in near or (None, None))
    places = texts.to_frame("name").with_columns(lon=lon, lat=lat)
    answers = {}
    for taxonomy, asked in _models(categories, model).items():
        rows = asked.read(places.rename({"name": asked.text_column}), {"lon": "lon", "lat": "lat"})
        if not asked.is_fitted:  # On no rows, since it would adapt to the mix of names.
            asked.fit(rows.clear().with_columns(category=pl.lit(None, pl.String)))
        found = asked.predict(rows)
        why = reasons(asked, rows, found.to_columns())
        answers[taxonomy] = [
            r | {"reasons": w} for r, w in zip(found.to_records(), why, strict=True)
        ]
    return [
        {"name": name, "taxonomy": taxonomy} | records[row]
        for row, name in enumerate(texts)
        for taxonomy, records in answers.items()
    ]


def _models(categories: Any, folder: str | Path | None) -> dict[str, Model]:
    if folder and categories is not None:
        raise PlacekindError("A trained model has its own categories. Leave out --categories.")
    if folder:
        return {"model": load(folder).model}
    lists = {name: name for name in NAMES}
    if categories is not None:
        name = str(categories).strip().lower()
        lists = {name if name in NAMES else "list": categories}
    return {name: PlaceModel(PlaceOptions(categories=listed)) for name, listed in lists.items()}

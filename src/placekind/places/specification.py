"""What a model of places is made of."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any, Self

from placekind.estimator.specification import Part
from placekind.extras import require
from placekind.learning.schedule import Schedule
from placekind.tables.fields import PLACE_FIELDS, details_among, names_of

WORLD = "world"  # The name of the scorer that needs no labels.


@dataclass(frozen=True)
class PlaceSpec:
    """A method's specification says what it can use, and a trained model's what it does use."""

    scorers: dict[str, Part]  # For the paper's methods these are views.
    fusion: Part  # The `Ranker`, or the module that fuses the views.
    schedule: Schedule
    photo_scorers: dict[str, Part] = field(default_factory=dict)  # They join if there are photos.
    members: int = 1  # How many networks are trained and averaged.
    needs_photos: bool = False
    reach: float | None = None  # In place of the one that the prior would choose.
    fields: list[str] = field(default_factory=lambda: names_of(PLACE_FIELDS, "text", "number"))

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        if saved["fusion"]["name"] != "Ranker":  # Its parts are known once they are imported.
            require("pretrained")
            import_module("placekind.places.paper_methods")
        parts: dict[str, Any] = {
            key: {name: Part(**part) for name, part in saved[key].items()}
            for key in ("scorers", "photo_scorers")
        }
        parts |= {"fusion": Part(**saved["fusion"]), "schedule": Schedule(**saved["schedule"])}
        return cls(**saved | parts)

    @property
    def is_quick(self) -> bool:
        """Whether it runs no pretrained model, and so reads many thousand places a second."""
        return all(part.built.is_quick for part in self.scorers.values())

    @property
    def uses_photos(self) -> bool:
        return any(part.built.uses_photos for part in self.with_photos().scorers.values())

    @property
    def uses_neighbours(self) -> bool:
        return any("neighbours" in part.settings for part in self.scorers.values())

    def with_photos(self) -> Self:
        scorers = self.scorers | self.photo_scorers
        return replace(self, scorers=scorers, fields=[*self.fields, "photos"])

    def with_neighbours(self, count: int | None) -> Self:
        changed = {
            name: replace(part, settings=part.settings | {"neighbours": count})
            for name, part in self.scorers.items()
            if count and "neighbours" in part.settings
        }
        return replace(self, scorers=self.scorers | changed)

    def with_details(self, labelled: Collection[str], for_world: Collection[str] = ()) -> Self:
        """Keep the fields that the `labelled` places have, and those that the world model reads."""
        learned = labelled if "details" in self.scorers else ()
        kept = {*learned, *(for_world if WORLD in self.scorers else ())}
        fields = [name for name in self.fields if name in kept or not details_among([name])]
        return replace(self if learned else self.without("details"), fields=fields)

    def without(self, *names: str) -> Self:
        return replace(self, scorers={n: p for n, p in self.scorers.items() if n not in names})

"""What a model of places is made of."""

from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any, Literal, Self

from placekind.estimator.specification import Part
from placekind.extras import require
from placekind.learning.schedule import Schedule
from placekind.tables.fields import PLACE_FIELDS, details_among, names_of


@dataclass(frozen=True)
class PlaceSpec:
    """A method's says what it can use. A trained model's says what it does use."""

    views: dict[str, Part]  # Scorers if the fusion is a `Ranker`, and otherwise views.
    fusion: Part
    schedule: Schedule
    photo_views: dict[str, Part] = field(default_factory=dict)  # They join where there are photos.
    members: int = 1  # How many networks are trained and averaged.
    needs_photos: bool = False
    # What is known without labels: the world model or, in format 1, OpenStreetMap's terms.
    prior: Literal["world", "terms"] | None = None
    # What was learned rules no category out below this probability. More labels lower it.
    min_learned: float = 0.002
    fields: list[str] = field(default_factory=lambda: names_of(PLACE_FIELDS, "text", "number"))

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        if saved["fusion"]["name"] != "Ranker":  # Its parts are known once they are imported.
            require("pretrained")
            import_module("placekind.places.paper_methods")
            import_module("placekind.places.format_1")
        views: dict[str, Any] = {
            key: {n: Part(**v) for n, v in saved[key].items()} for key in ("views", "photo_views")
        }
        parts: dict[str, Any] = {
            "fusion": Part(**saved["fusion"]),
            "schedule": Schedule(**saved["schedule"]),
        }
        return cls(**saved | views | parts)

    @property
    def uses_photos(self) -> bool:
        return any(view.built.uses_photos for view in self.with_photos().views.values())

    @property
    def uses_neighbours(self) -> bool:
        return any("neighbours" in view.settings for view in self.views.values())

    def with_photos(self) -> Self:
        return replace(self, views=self.views | self.photo_views, fields=[*self.fields, "photos"])

    def with_neighbours(self, count: int | None) -> Self:
        changed = {
            name: replace(view, settings=view.settings | {"neighbours": count})
            for name, view in self.views.items()
            if count and "neighbours" in view.settings
        }
        return replace(self, views=self.views | changed)

    def with_details(self, present: list[str]) -> Self:
        """It reads those that the training table has, if it has a view of them."""
        kept = details_among(present) if "details" in self.views else []
        fields = [name for name in self.fields if name in kept or not details_among([name])]
        return replace(self if kept else self.without("details"), fields=fields)

    def without(self, view: str) -> Self:
        return replace(self, views={name: own for name, own in self.views.items() if name != view})

"""The parts of `fast` and `best` that model folders of format 1 hold. They only predict."""

from placekind.estimator.specification import Part
from placekind.places.format_1 import fusions, readers, views

PARTS = [
    Part.of(built)
    for built in (
        fusions.FamilyFusion,
        fusions.ShortlistFusion,
        readers.CharacterView,
        readers.TokenView,
        *views.ScorerView.__subclasses__(),
    )
]

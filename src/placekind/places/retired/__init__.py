"""The parts of `fast` and `best` that older model folders hold. They only predict."""

from placekind.estimator.specification import Part
from placekind.places.retired import fusions, readers, views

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

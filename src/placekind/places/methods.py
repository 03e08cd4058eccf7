"""The table of methods, which names ready specifications."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from placekind.estimator.specification import Part
from placekind.extras import require
from placekind.learning.schedule import Schedule
from placekind.places.ranker import Ranker
from placekind.places.scorers.details import DetailsScorer
from placekind.places.scorers.district import DistrictScorer
from placekind.places.scorers.meaning import MeaningScorer
from placekind.places.scorers.name import NameScorer
from placekind.places.scorers.neighbours import NeighbourScorer
from placekind.places.scorers.street import JointStreetScorer, QuickStreetScorer
from placekind.places.scorers.world import WorldScorer
from placekind.places.specification import PlaceSpec

FAST = PlaceSpec(
    {
        "name": Part.of(NameScorer),
        "neighbours": Part.of(NeighbourScorer),
        "world": Part.of(WorldScorer),
        "details": Part.of(DetailsScorer),
    },
    Part.of(Ranker),
    Schedule(epochs=12, batch_size=192, learning_rate=0.006, weight_decay=0.6),
    photo_views={"photos": Part.of(QuickStreetScorer)},
    prior="world",
)
BEST = replace(
    FAST,
    views={**FAST.views, "meaning": Part.of(MeaningScorer), "district": Part.of(DistrictScorer)},
    fusion=Part.of(Ranker, shortlist=32, folds=8),
    schedule=replace(FAST.schedule, min_steps=50),
    photo_views={"photos": Part.of(JointStreetScorer)},
    members=3,
)
OWN_METHODS = {
    "fast": FAST,
    "fast-no-neighbours": FAST.without("neighbours"),
    "fast-no-name": replace(FAST.without("name").without("world"), prior=None),
    "fast-no-knowledge": replace(FAST.without("world"), prior=None),
    "best": BEST,
    "best-no-photos": replace(BEST, photo_views={}),
}


def with_long_shortlist(spec: PlaceSpec) -> PlaceSpec:
    """Most wrong labels are off a short list, and so are too many right ones to tell them apart."""
    if spec.fusion.built is not Ranker:
        return spec
    settings = {"shortlist": 128, "held_out": 1_000}  # An audit promises no precision.
    fusion = replace(spec.fusion, settings=spec.fusion.settings | settings)
    schedule = replace(spec.schedule, epochs=6, learning_rate=0.01)
    return replace(spec, fusion=fusion, schedule=schedule)


class _Methods(Mapping[str, PlaceSpec]):
    """The paper's are imported only when they are asked for, since they bring PyTorch."""

    def __getitem__(self, name: str) -> PlaceSpec:
        return OWN_METHODS.get(name) or self._all()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all())

    def _all(self) -> dict[str, PlaceSpec]:
        require("pretrained")
        from placekind.places.paper_methods import PAPER_METHODS

        return OWN_METHODS | PAPER_METHODS


METHODS = _Methods()

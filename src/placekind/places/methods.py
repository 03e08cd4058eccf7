"""The table of methods, which names ready specifications."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from placekind.errors import PlacekindError
from placekind.estimator.specification import Part
from placekind.extras import require
from placekind.learning.schedule import Schedule
from placekind.places.ranker import Ranker
from placekind.places.scorers.details import DetailsScorer
from placekind.places.scorers.name import NameScorer
from placekind.places.scorers.neighbours import NeighbourScorer
from placekind.places.scorers.street import JointStreetScorer, QuickStreetScorer
from placekind.places.scorers.world import WorldScorer
from placekind.places.specification import WORLD, PlaceSpec

FAST = PlaceSpec(
    {
        "name": Part.of(NameScorer),
        "neighbours": Part.of(NeighbourScorer),
        WORLD: Part.of(WorldScorer),
        "details": Part.of(DetailsScorer),
    },
    Part.of(Ranker),
    Schedule(epochs=12, batch_size=192, learning_rate=0.006, weight_decay=0.6),
    photo_scorers={"photos": Part.of(QuickStreetScorer)},
)
BEST = replace(
    FAST,
    fusion=Part.of(Ranker, shortlist=64, is_thorough=True),
    photo_scorers={"photos": Part.of(JointStreetScorer)},
)
RANKED_METHODS = {
    "fast": FAST,
    "fast-no-neighbours": FAST.without("neighbours"),
    "fast-no-name": FAST.without("name", WORLD),
    "fast-no-knowledge": FAST.without(WORLD),
    "best": BEST,
    "best-no-photos": replace(BEST, photo_scorers={}),
}


def for_audit(spec: PlaceSpec) -> PlaceSpec:
    """Lengthen the shortlist and the reach, or wrong labels cannot be told from rare right ones."""
    if spec.fusion.built is not Ranker:
        return spec
    settings = {"shortlist": 128, "is_thorough": True}
    settings["held_out"] = 1_000  # An audit promises no precision.
    fusion = replace(spec.fusion, settings=spec.fusion.settings | settings)
    schedule = replace(spec.schedule, epochs=6, learning_rate=0.01)
    return replace(spec, fusion=fusion, schedule=schedule, reach=8.0)


class _Methods(Mapping[str, PlaceSpec]):
    """All methods by name. The paper's are imported only when asked for, as they bring PyTorch."""

    def __getitem__(self, name: str) -> PlaceSpec:
        return RANKED_METHODS.get(name) or self._all()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all())

    def _all(self) -> dict[str, PlaceSpec]:
        try:
            require("pretrained")
        except PlacekindError as error:  # The name may just be mistyped.
            names = ", ".join(RANKED_METHODS)
            raise PlacekindError(f"The plain install has the methods {names}. {error}") from error
        from placekind.places.paper_methods import PAPER_METHODS

        return RANKED_METHODS | PAPER_METHODS


METHODS = _Methods()

"""The table of methods. A method is some views and a fusion."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from torch import nn

from placekind.learning.training import Schedule
from placekind.places.fusions.gated import GatedCrossAttention
from placekind.places.fusions.hierarchical import HierarchyEnsemble
from placekind.places.fusions.paper import Attention, Concatenation, WideAndDeep
from placekind.places.fusions.shortlist import FamilyFusion, ShortlistFusion
from placekind.places.views.base import View, ViewEncoder
from placekind.places.views.district import DistrictView
from placekind.places.views.frozen import (
    BertTokensView,
    BertView,
    GeoClrView,
    NearestPhotoView,
    ResNetView,
)
from placekind.places.views.geobert import GeoBertView
from placekind.places.views.gps2vec import Gps2VecView
from placekind.places.views.meaning import MeaningView
from placekind.places.views.name import NameView
from placekind.places.views.namesakes import NamesakeView
from placekind.places.views.neighbours import NeighbourView
from placekind.places.views.readers import CharacterView, TokenView
from placekind.places.views.spatial import DelaunayView, GridCellView
from placekind.places.views.street import JointStreetView, QuickStreetView
from placekind.places.views.visual import VisualView
from placekind.places.views.words import WordView

Views = Mapping[str, type[View]]
Fusion = Callable[[Sequence[ViewEncoder], list[str]], nn.Module]

QUICK = Schedule(epochs=5, batch_size=192, learning_rate=0.01, weight_decay=0.3)
THOROUGH = replace(QUICK, weight_decay=0.1, least_steps=50)
# As the authors ran it, on Haidian's 71,000 training places.
PAPER = Schedule(epochs=12, batch_size=64, learning_rate=1e-4, least_steps=100, rate_steps=13_000)


@dataclass(frozen=True)
class Method:
    views: Views
    fusion: Fusion = Concatenation
    schedule: Schedule = PAPER
    photo_views: Views = field(default_factory=dict)  # Added where there are photos.
    members: int = 1  # How many networks are trained and averaged.
    needs_photos: bool = False
    knowledge: bool = False  # Whether OpenStreetMap's terms make up for missing labels.

    def all_views(self, with_photos: bool) -> Views:
        return {**self.views, **self.photo_views} if with_photos else self.views

    @property
    def uses_photos(self) -> bool:
        return any(view.uses_photos for view in self.all_views(True).values())


FAST = Method(
    {"name": NameView, "neighbours": NeighbourView},
    ShortlistFusion,
    QUICK,
    {"photos": QuickStreetView},
    knowledge=True,
)
MORE_VIEWS: Views = {
    "meaning": MeaningView,
    "tokens": TokenView,
    "characters": CharacterView,
    "district": DistrictView,
}
BEST = replace(
    FAST,
    views={**FAST.views, **MORE_VIEWS},
    fusion=FamilyFusion,
    schedule=THOROUGH,
    photo_views={"photos": JointStreetView},
    members=3,
)
M3PA = Method({"text": GeoBertView, "visual": VisualView}, Attention)

METHODS = {
    "fast": FAST,
    "fast-no-neighbours": replace(FAST, views={"name": NameView}),
    "fast-no-name": replace(FAST, views={"neighbours": NeighbourView}, knowledge=False),
    "fast-no-knowledge": replace(FAST, knowledge=False),
    "best": BEST,
    "best-no-photos": replace(BEST, photo_views={}),
    "m3pa": M3PA,
    "m3pa-no-text": replace(M3PA, views={"visual": VisualView}),
    "m3pa-no-photos": replace(M3PA, views={"text": GeoBertView}),
    "m3pa-concat": replace(M3PA, fusion=Concatenation),
    "m3pa-wide-deep": replace(M3PA, fusion=WideAndDeep),
    "wtf": Method({"words": WordView}),
    "bert": Method({"text": BertView}),
    "gsf": Method({"cell": GridCellView}),
    "gps2vec": Method({"position": Gps2VecView}),
    "resnet": Method({"photos": ResNetView}, needs_photos=True),
    "geoclr": Method({"photos": GeoClrView}, needs_photos=True),
    "ehc": Method({"words": WordView, "cell": GridCellView}, HierarchyEnsemble),
    "wtf+gps2vec": Method({"words": WordView, "position": Gps2VecView}),
    "mm-gated-xatt": Method(
        {"text": BertTokensView, "photo": NearestPhotoView}, GatedCrossAttention, needs_photos=True
    ),
    "stpa": Method(
        {"words": WordView, "namesakes": NamesakeView, "graph": DelaunayView}, Attention
    ),
}

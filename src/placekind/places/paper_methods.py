"""M3PA, its ablations and its baselines."""

from placekind.estimator.specification import Part
from placekind.learning.schedule import Schedule
from placekind.places.baselines.frozen import (
    BertTokensView,
    BertView,
    GeoClrView,
    NearestPhotoView,
    ResNetView,
)
from placekind.places.baselines.fusions import GatedCrossAttention, HierarchyEnsemble
from placekind.places.baselines.names import NamesakeView, WordView
from placekind.places.baselines.spatial import DelaunayView, Gps2VecView, GridCellView
from placekind.places.m3pa.fusions import Attention, Concatenation, WideAndDeep
from placekind.places.m3pa.textual_view import GeoBertView
from placekind.places.m3pa.visual_view import VisualView
from placekind.places.specification import PlaceSpec

# As the authors ran it, on Haidian's 71,000 training places.
PAPER = Schedule(epochs=12, batch_size=64, learning_rate=1e-4, min_steps=100, rate_steps=13_000)

TEXTUAL, VISUAL, WORDS = Part.of(GeoBertView), Part.of(VisualView), Part.of(WordView)
CELL, POSITION = Part.of(GridCellView, neighbours=128), Part.of(Gps2VecView)


def _paper(fusion: type = Concatenation, needs_photos: bool = False, **views: Part) -> PlaceSpec:
    return PlaceSpec(views, Part.of(fusion), PAPER, needs_photos=needs_photos).with_details([])


PAPER_METHODS = {
    "m3pa": _paper(Attention, text=TEXTUAL, visual=VISUAL),
    "m3pa-no-text": _paper(Attention, visual=VISUAL),
    "m3pa-no-photos": _paper(Attention, text=TEXTUAL),
    "m3pa-concat": _paper(text=TEXTUAL, visual=VISUAL),
    "m3pa-wide-deep": _paper(WideAndDeep, text=TEXTUAL, visual=VISUAL),
    "wtf": _paper(words=WORDS),
    "bert": _paper(text=Part.of(BertView)),
    "gsf": _paper(cell=CELL),
    "gps2vec": _paper(position=POSITION),
    "resnet": _paper(needs_photos=True, photos=Part.of(ResNetView)),
    "geoclr": _paper(needs_photos=True, photos=Part.of(GeoClrView)),
    "ehc": _paper(HierarchyEnsemble, words=WORDS, cell=CELL),
    "wtf+gps2vec": _paper(words=WORDS, position=POSITION),
    "mm-gated-xatt": _paper(
        GatedCrossAttention, True, text=Part.of(BertTokensView), photo=Part.of(NearestPhotoView)
    ),
    "stpa": _paper(
        Attention,
        words=WORDS,
        namesakes=Part.of(NamesakeView),
        graph=Part.of(DelaunayView, neighbours=24),
    ),
}

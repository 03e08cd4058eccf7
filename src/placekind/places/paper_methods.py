"""M3PA, its ablations and its baselines."""

from placekind.estimator.specification import Part
from placekind.learning.schedule import Schedule
from placekind.places import baselines
from placekind.places.m3pa.fusions import Attention, Concatenation, WideAndDeep
from placekind.places.m3pa.textual_view import GeoBertView
from placekind.places.m3pa.visual_view import VisualView
from placekind.places.specification import PlaceSpec

# As the authors ran it, on Haidian's 71,000 training places.
PAPER = Schedule(epochs=12, batch_size=64, learning_rate=1e-4, min_steps=100, rate_steps=13_000)

TEXTUAL, VISUAL, WORDS = Part.of(GeoBertView), Part.of(VisualView), Part.of(baselines.WordView)
CELL, POSITION = Part.of(baselines.GridCellView, neighbours=128), Part.of(baselines.Gps2VecView)
TOKENS, REGIONS = Part.of(baselines.BertTokensView), Part.of(baselines.NearestPhotoView)
NAMESAKES, GRAPH = Part.of(baselines.NamesakeView), Part.of(baselines.DelaunayView, neighbours=24)


def _paper(fusion: type = Concatenation, needs_photos: bool = False, **views: Part) -> PlaceSpec:
    return PlaceSpec(views, Part.of(fusion), PAPER, needs_photos=needs_photos).with_details([])


PAPER_METHODS = {
    "m3pa": _paper(Attention, text=TEXTUAL, visual=VISUAL),
    "m3pa-no-text": _paper(Attention, visual=VISUAL),
    "m3pa-no-photos": _paper(Attention, text=TEXTUAL),
    "m3pa-concat": _paper(text=TEXTUAL, visual=VISUAL),
    "m3pa-wide-deep": _paper(WideAndDeep, text=TEXTUAL, visual=VISUAL),
    "wtf": _paper(words=WORDS),
    "bert": _paper(text=Part.of(baselines.BertView)),
    "gsf": _paper(cell=CELL),
    "gps2vec": _paper(position=POSITION),
    "resnet": _paper(needs_photos=True, photos=Part.of(baselines.ResNetView)),
    "geoclr": _paper(needs_photos=True, photos=Part.of(baselines.GeoClrView)),
    "ehc": _paper(baselines.HierarchyEnsemble, words=WORDS, cell=CELL),
    "wtf+gps2vec": _paper(words=WORDS, position=POSITION),
    "mm-gated-xatt": _paper(baselines.GatedCrossAttention, True, text=TOKENS, photo=REGIONS),
    "stpa": _paper(Attention, words=WORDS, namesakes=NAMESAKES, graph=GRAPH),
}

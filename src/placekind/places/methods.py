"""The table of methods. A method is some views and a fusion."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from torch import nn

from placekind.learning.training import Schedule
from placekind.places.fusion import ShortlistFusion
from placekind.places.views.base import View, ViewEncoder
from placekind.places.views.name import NameView
from placekind.places.views.neighbours import NeighbourView

QUICK = Schedule(epochs=5, batch_size=192, learning_rate=0.01, weight_decay=0.3)


@dataclass(frozen=True)
class Method:
    views: Mapping[str, Callable[[int], View]]  # Each is made from the number of categories.
    fusion: Callable[[Sequence[ViewEncoder], int], nn.Module] = ShortlistFusion
    schedule: Schedule = QUICK


METHODS = {
    "fast": Method({"name": NameView, "neighbours": NeighbourView}),
    "fast-no-neighbours": Method({"name": NameView}),
    "fast-no-name": Method({"neighbours": NeighbourView}),
}

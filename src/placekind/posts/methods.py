"""A model's options and specification, and the table of methods, which names ready ones."""

from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from placekind.encoders.imagenet import RESNET18, VGG16, ResNetEncoder, VggEncoder
from placekind.errors import PlacekindError
from placekind.estimator.specification import Options, Part
from placekind.learning.schedule import Schedule
from placekind.posts.baselines import BiLstm, SgMft, TextCnn
from placekind.posts.covla import Covla
from placekind.tables.fields import POST_FIELDS, names_of

ALIGNING = Schedule(epochs=1, batch_size=32, learning_rate=1e-3)
ADAPTING = Schedule(epochs=4, batch_size=32, learning_rate=6e-3, weight_decay=0.1)
FROM_SCRATCH = Schedule(epochs=5, batch_size=32, learning_rate=2e-3, weight_decay=0.1)
MAX_GPS_ERROR = 5_000
# The scorers, in the order in which they are trained.
EVERY_SCORER = [
    *("text_names", "photo_names", "network", "ngrams", "clues"),
    *("place", "geotag", "time", "text_probe", "photo_probe"),
]
NEED_NO_LABELS = ["text_names", "photo_names", "clues", "place", "geotag"]


@dataclass(eq=False)
class PostOptions(Options):
    method: str = "covla"
    _: KW_ONLY
    text_backbone: str | Path | None = None
    places: Any = None
    gps_error: float = 50.0

    def check(self) -> None:
        super().check()
        if not 0 < self.gps_error <= MAX_GPS_ERROR:
            raise PlacekindError(f"The GPS error must be above 0, and at most {MAX_GPS_ERROR:,} m.")


@dataclass(frozen=True)
class PostSpec:
    network: Part | None
    schedule: Schedule = FROM_SCRATCH
    pretraining: Schedule | None = None
    graph: bool = False
    scorers: list[str] = field(default_factory=lambda: ["network"])
    # For baselines that encode photos by another model than the backbone.
    photo_encoder: Part | None = None
    photo_backbone: str | None = None
    fields: list[str] = field(default_factory=lambda: ["text", "image", "tags"])

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        parts: dict[str, Any]
        parts = {key: Part(**saved[key]) for key in ("network", "photo_encoder") if saved[key]}
        parts |= {key: Schedule(**saved[key]) for key in ("schedule", "pretraining") if saved[key]}
        return cls(**saved | parts)

    @property
    def reads_clues(self) -> bool:
        """Whether a sentence encoder reads the texts. If so, the backbone needs a photo."""
        return "clues" in self.scorers


EVERY_FIELD = names_of(POST_FIELDS, "text", "photos", "tags", "number")
NETWORK_ALONE = PostSpec(Part.of(Covla), ADAPTING, ALIGNING, graph=True)
COVLA = replace(NETWORK_ALONE, scorers=EVERY_SCORER, fields=EVERY_FIELD)

METHODS = {
    "covla": COVLA,
    "covla-no-cam": replace(COVLA, network=Part.of(Covla, cam=False), pretraining=None),
    "covla-no-cmf": replace(COVLA, network=Part.of(Covla, cmf=False)),
    "covla-no-kd": replace(COVLA, network=Part.of(Covla, distillation=False)),
    "covla-no-graph": replace(COVLA, graph=False),
    "covla-no-blend": NETWORK_ALONE,
    "zero-shot": PostSpec(None, scorers=NEED_NO_LABELS, fields=EVERY_FIELD),
    "sg-mft": PostSpec(Part.of(SgMft), replace(FROM_SCRATCH, learning_rate=7e-4)),
    "textcnn+resnet18": PostSpec(
        Part.of(TextCnn), photo_encoder=Part.of(ResNetEncoder), photo_backbone=RESNET18
    ),
    "bilstm+vgg16": PostSpec(
        Part.of(BiLstm), photo_encoder=Part.of(VggEncoder), photo_backbone=VGG16
    ),
}

"""What a model of posts is made of, and the table of methods, which names ready ones."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from placekind.encoders.imagenet import RESNET18, VGG16, ResNetEncoder, VggEncoder
from placekind.estimator.specification import Part
from placekind.learning.schedule import Schedule
from placekind.posts.baselines import BiLstm, SgMft, TextCnn
from placekind.posts.covla.network import Covla
from placekind.tables.fields import POST_FIELDS, names_of

ALIGNING = Schedule(epochs=1, batch_size=32, learning_rate=1e-3)
ADAPTING = Schedule(epochs=4, batch_size=32, learning_rate=6e-3, weight_decay=0.1)
FROM_SCRATCH = Schedule(epochs=5, batch_size=32, learning_rate=2e-3, weight_decay=0.1)


@dataclass(frozen=True)
class PostSpec:
    network: Part | None
    schedule: Schedule = FROM_SCRATCH
    pretraining: Schedule | None = None
    graph: bool = False
    # What is blended with the network: the categories' names, and an SVM on the text's n-grams.
    names: bool = False
    ngrams: bool = False
    # And what is known of posts, a sentence encoder, and their places and times. The network and
    # its backbone then see only those that have a photo.
    knowledge: bool = False
    # For baselines that encode photos by another model than the backbone.
    photo_encoder: Part | None = None
    photo_backbone: str | None = None
    fields: list[str] = field(default_factory=lambda: ["text", "image", "tags"])

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        types = {
            "network": Part,
            "photo_encoder": Part,
            "schedule": Schedule,
            "pretraining": Schedule,
        }
        return cls(
            **saved | {key: built(**saved[key]) for key, built in types.items() if saved[key]}
        )


NETWORK_ALONE = PostSpec(Part.of(Covla), ADAPTING, ALIGNING, graph=True)
ZERO_SHOT = PostSpec(
    None,
    names=True,
    knowledge=True,
    fields=names_of(POST_FIELDS, "text", "photos", "tags", "number"),
)
COVLA = replace(NETWORK_ALONE, names=True, ngrams=True, knowledge=True, fields=ZERO_SHOT.fields)

METHODS = {
    "covla": COVLA,
    "covla-no-cam": replace(COVLA, network=Part.of(Covla, cam=False), pretraining=None),
    "covla-no-cmf": replace(COVLA, network=Part.of(Covla, cmf=False)),
    "covla-no-kd": replace(COVLA, network=Part.of(Covla, distillation=False)),
    "covla-no-graph": replace(COVLA, graph=False),
    "covla-no-blend": NETWORK_ALONE,
    "zero-shot": ZERO_SHOT,
    "sg-mft": PostSpec(Part.of(SgMft), replace(FROM_SCRATCH, learning_rate=7e-4)),
    "textcnn+resnet18": PostSpec(
        Part.of(TextCnn), photo_encoder=Part.of(ResNetEncoder), photo_backbone=RESNET18
    ),
    "bilstm+vgg16": PostSpec(
        Part.of(BiLstm), photo_encoder=Part.of(VggEncoder), photo_backbone=VGG16
    ),
}

"""The table of methods for posts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from placekind.encoders.imagenet import RESNET18, VGG16, ResNetEncoder, VggEncoder
from placekind.encoders.pretrained import PhotoEncoder
from placekind.learning.training import Schedule
from placekind.posts.baselines import BiLstm, TextCnn
from placekind.posts.covla import Covla
from placekind.posts.network import PostNetwork, Setup
from placekind.posts.sg_mft import SgMft

ALIGNING = Schedule(epochs=1, batch_size=32, learning_rate=1e-3)
ADAPTING = Schedule(epochs=4, batch_size=32, learning_rate=6e-3, weight_decay=0.1)
FROM_SCRATCH = Schedule(epochs=5, batch_size=32, learning_rate=2e-3, weight_decay=0.1)


@dataclass(frozen=True)
class Method:
    network: Callable[[Setup], PostNetwork] | None
    schedule: Schedule = FROM_SCRATCH
    pretraining: Schedule | None = None
    graph: bool = False
    # What is blended with the network: the categories' names, and an SVM on the text's n-grams.
    names: bool = False
    ngrams: bool = False
    photo_model: tuple[type[PhotoEncoder], str] | None = None


COVLA = Method(Covla, ADAPTING, ALIGNING, graph=True, names=True, ngrams=True)

METHODS = {
    "covla": COVLA,
    "covla-no-cam": replace(COVLA, network=partial(Covla, cam=False), pretraining=None),
    "covla-no-cmf": replace(COVLA, network=partial(Covla, cmf=False)),
    "covla-no-kd": replace(COVLA, network=partial(Covla, distillation=False)),
    "covla-no-graph": replace(COVLA, graph=False),
    "covla-no-blend": replace(COVLA, names=False, ngrams=False),
    "zero-shot": Method(None, names=True),
    "sg-mft": Method(SgMft, replace(FROM_SCRATCH, learning_rate=7e-4)),
    "textcnn+resnet18": Method(TextCnn, photo_model=(ResNetEncoder, RESNET18)),
    "bilstm+vgg16": Method(BiLstm, photo_model=(VggEncoder, VGG16)),
}

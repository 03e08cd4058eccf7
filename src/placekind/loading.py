"""Open a saved model of either kind."""

from importlib import import_module
from pathlib import Path
from typing import Any

from placekind.estimator.classifier import Classifier
from placekind.learning import model_folder

_CLASSES = {"places": "PlaceClassifier", "posts": "PostClassifier"}


def classifier_class(kind: str) -> type[Classifier]:
    """Imported on demand, since posts need an extra that places do not."""
    found: type[Classifier] = getattr(import_module(f"placekind.{kind}.classifier"), _CLASSES[kind])
    return found


def kind_of(folder: str | Path) -> str:
    kind = str(model_folder.read_settings(Path(folder)).get("kind"))
    if kind not in _CLASSES:
        raise model_folder.damaged(Path(folder), "it is neither for places nor for posts")
    return kind


def load(folder: str | Path, **options: Any) -> Classifier:
    """Open a model folder. It gives a `PlaceClassifier` or a `PostClassifier`.

    `options` replace the saved arguments: `precision`, `level`, `device`, the backbones, and
    `photos` with their radius and datum.
    """
    return classifier_class(kind_of(folder)).load(folder, **options)

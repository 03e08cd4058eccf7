"""Save a model of places or of posts, and open one of any released format."""

from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import Any

from placekind.errors import PlacekindError
from placekind.estimator.classifier import Classifier
from placekind.estimator.model import Model
from placekind.estimator.teacher.fusion import restored
from placekind.learning import model_folder

_CLASSES = {"places": "PlaceClassifier", "posts": "PostClassifier"}


def classifier_class(kind: str) -> type[Classifier]:
    """Import a kind's classifier on demand, since posts need an extra that places do not."""
    found: type[Classifier] = getattr(import_module(f"placekind.{kind}.classifier"), _CLASSES[kind])
    return found


def kind_of(folder: str | Path) -> str:
    kind = str(model_folder.read_settings(Path(folder)).get("kind"))
    if kind == "world":
        raise PlacekindError(
            f"{folder} holds a world model, and not a trained one. Give it with --world, or in "
            "Python as PlaceClassifier(world=...)."
        )
    if kind not in _CLASSES:
        raise model_folder.damaged(Path(folder), "it is neither for places nor for posts")
    return kind


def load(folder: str | Path, **options: Any) -> Classifier:
    """Open a model folder. It gives a `PlaceClassifier` or a `PostClassifier`.

    `options` replace the saved arguments: `precision`, `level`, `device`, the backbones, and
    `photos` with their radius and datum.
    """
    return classifier_class(kind_of(folder)).load(folder, **options)


def save_model(model: Model, folder: Path) -> None:
    trained = model.uncut or model
    settings = {
        "kind": trained.kind,
        "options": trained.saved_options() | {"precision": model.options.precision},
        "answer_level": model.options.level,
        "specification": asdict(trained.spec),
        "fitted": trained.fitted,
        "categories": trained.categories,
    }
    model_folder.write_model(folder, settings, trained.arrays())


def load_model(classifier: type[Classifier], folder: Path, changes: dict[str, Any]) -> Model:
    from placekind.legacy.migrations import migrate, with_temperatures

    model_class = classifier.model_class
    if (kind := kind_of(folder)) != model_class.kind:
        raise PlacekindError(
            f"The model in {folder} is for {kind}, not {model_class.kind}. Use `placekind {kind}`."
        )
    settings = model_folder.read_settings(folder)
    arrays = model_folder.read_arrays(folder, settings)
    given = {name: value for name, value in changes.items() if value is not None}
    if "llm" in given:
        raise PlacekindError("A saved model asks no language model. Give llm when training one.")
    level = given.pop("level", settings.get("answer_level"))
    try:
        settings, arrays = migrate(settings, arrays)
        options = classifier.options_class(**settings["options"] | given)
        spec = model_class.spec_class.from_dict(settings["specification"])
        model = model_class(options, spec, settings["fitted"])
        model = restored(model, settings["categories"], arrays)
        model.pipeline = model.pipeline and with_temperatures(model.pipeline, arrays)
    except PlacekindError:
        raise
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
        raise model_folder.damaged(folder, "its settings do not match its arrays") from error
    return model if level in (None, options.level) else model.at_level(level)

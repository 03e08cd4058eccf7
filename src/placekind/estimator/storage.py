"""Save a model with its specification, and open one of any released format."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from placekind.arrays import Arrays, pack_json
from placekind.errors import PlacekindError
from placekind.estimator.model import Model, Options
from placekind.learning import model_folder
from placekind.tables.labels import levels

# Parts of the arrays' names in format 1, and what they are now.
RENAMED = {
    "calibration.situations": "calibration.groups",
    "fusion.trust_by_category": "fusion.category_weights",
    "fusion.trust": "fusion.weights",
    "close_votes": "rerank_scores",
    "close_facts": "rerank_features",
    "close_": "rerank_",
    "voters.": "scorers.",
    "blend.taught": "blend.has_labels",
}


def save(model: Model, folder: Path) -> None:
    settings = {
        "kind": model.kind,
        "options": model.saved_options(),
        "specification": asdict(model.spec),
        "categories": model.categories,
    }
    model_folder.write_model(folder, settings, model.arrays())


def load(
    model_class: type[Model], options_class: type[Options], folder: Path, changes: dict[str, Any]
) -> Model:
    settings = model_folder.read_settings(folder)
    if settings.get("kind", model_class.kind) != model_class.kind:
        raise PlacekindError(
            f"The model in {folder} is for {settings['kind']}, not {model_class.kind}. "
            f"Use `placekind {settings['kind']}`."
        )
    arrays = model_folder.read_arrays(folder, settings)
    given = {name: value for name, value in changes.items() if value is not None}
    try:
        if settings["format_version"] == 1:
            settings, arrays = _from_format_1(settings, arrays)
        # Without paths of their own, categories have the levels that their names show.
        arrays.setdefault("paths", pack_json([levels(name) for name in settings["categories"]]))
        spec = model_class.spec_class.from_dict(settings["specification"])
        model = model_class(options_class(**settings["options"] | given), spec)
        return model.restore(settings["categories"], arrays)
    except PlacekindError:
        raise
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise model_folder.damaged(folder, "its settings do not match its arrays") from error


def _from_format_1(settings: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """Such a model names only its method. `format_1.json` has what each one was."""
    options, categories = settings["options"], settings["categories"]
    methods = json.loads(Path(__file__).with_name("format_1.json").read_bytes())
    spec = methods[settings["kind"]][options["method"]]
    for old, new in RENAMED.items():
        arrays = {name.replace(old, new): array for name, array in arrays.items()}
    # No checksum covers its categories. Unless they were listed, it learned them in sorted order.
    is_learned = any(name.startswith("network.") for name in arrays)
    if categories != (options["categories"] or (sorted(categories) if is_learned else categories)):
        raise ValueError("the categories were edited")
    if settings["kind"] == "places":
        if arrays.pop("with_photos").item():
            spec["views"] |= spec["photo_views"]
            spec["fields"].append("photos")
        for view in spec["views"].values():
            if options["neighbours"] and "neighbours" in view["settings"]:
                view["settings"]["neighbours"] = options["neighbours"]
        spec["views"] = spec["views"] if is_learned else {}
        spec["prior"] = "terms" if any(name.startswith("prior.") for name in arrays) else None
        if "blend.untaught" in arrays:
            arrays["blend.has_labels"] = ~arrays.pop("blend.untaught")
            arrays["blend.weights"] = arrays["blend.weights"][None]
    return settings | {"specification": spec}, arrays

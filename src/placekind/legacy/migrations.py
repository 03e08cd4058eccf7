"""Turn the settings and arrays of an earlier format into today's, one format at a time.

Each format's JSON file has what its release kept in code, and what its arrays were `renamed` to.
"""

import json
import re
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from placekind.arrays import Arrays, Floats, pack_json, prefixed, under, unpack_json
from placekind.estimator.pipeline import Fused, Pipeline, Transformed
from placekind.estimator.specification import Part
from placekind.knowledge.world import World
from placekind.learning.calibration import MIN_ROWS, UNCHANGED
from placekind.learning.softmax import softmax
from placekind.legacy import scorers
from placekind.legacy.network import FamilyFusion, ShortlistFusion
from placekind.places.fusion import SITUATIONS
from placekind.tables.labels import levels

Settings = dict[str, Any]

RETIRED_PARTS = (
    *(scorers.NameView, scorers.NeighbourView, scorers.TokenView, scorers.CharacterView),
    *(scorers.MeaningScorer, scorers.DistrictScorer, scorers.TermsScorer),
    *(ShortlistFusion, FamilyFusion),
)
# These views of format 1 score as the scorers of the same names do, and hold their model as "0".
VIEWS_AS_SCORERS = ("MeaningView", "DistrictView", "QuickStreetView", "JointStreetView")

# A specification had these switches, each for some scorers. They stand in the order of the weights.
POST_SCORERS = {
    "names": ["text_names", "photo_names"],
    "network": ["network"],
    "ngrams": ["ngrams"],
    "knowledge": ["clues", "place", "geotag", "time", "text_probe", "photo_probe"],
}


def migrate(settings: Settings, arrays: Arrays) -> tuple[Settings, Arrays]:
    """Bring a model of any format up to date, and register the retired parts by their names."""
    if settings["format_version"] == 1:
        settings, arrays = _from_format_1(settings, arrays)
    if settings["format_version"] <= 2:
        settings, arrays = _from_format_2(settings, arrays)
    for built in RETIRED_PARTS:
        Part.of(built)
    return settings, arrays


def with_temperatures(pipeline: Pipeline, arrays: Arrays) -> Pipeline:
    """Some earlier models were calibrated by a temperature for each group, which they keep."""
    if "temperatures" not in arrays:
        return pipeline

    def tempered(fused: Fused) -> Floats:
        logits = np.log(fused.probabilities.full.clip(min=1e-38))
        return softmax(logits / arrays["temperatures"][fused.signals.groups, None])

    saved = {"temperatures": arrays["temperatures"]}
    return replace(pipeline, fusion=Transformed(pipeline.fusion, tempered, saved))


def _frozen(version: int) -> Any:
    return json.loads(Path(__file__).with_name(f"format_{version}.json").read_bytes())


def _from_format_1(settings: Settings, arrays: Arrays) -> tuple[Settings, Arrays]:
    """Such a model names only its method. `format_1.json` has what each one was."""
    options, categories = settings["options"], settings["categories"]
    frozen = _frozen(1)
    spec = frozen[settings["kind"]][options["method"]]
    for old, new in frozen["renamed"].items():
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
        spec["prior"] = "terms" if under("prior", arrays) else None
        if "blend.untaught" in arrays:
            arrays["blend.has_labels"] = ~arrays.pop("blend.untaught")
            arrays["blend.weights"] = arrays["blend.weights"][None]
    return settings | {"specification": spec}, arrays


def _from_format_2(settings: Settings, arrays: Arrays) -> tuple[Settings, Arrays]:
    """`format_2.json` has the numbers that release 0.2.0 kept in its code."""
    frozen, spec = _frozen(2), dict(settings["specification"])
    # Where no paths were saved, categories have the levels that their names show.
    arrays.setdefault("paths", pack_json([levels(name) for name in settings["categories"]]))
    arrays["aliases"] = pack_json({})
    if settings["kind"] == "places":
        arrays = _places(settings, spec, arrays, frozen)
    else:
        arrays = _posts(spec, arrays, frozen)
    return settings | {"specification": spec, "fitted": frozen["fitted"]}, arrays


def _places(settings: Settings, spec: Settings, arrays: Arrays, frozen: Settings) -> Arrays:
    """Give the new arrays, and change `spec` in place."""
    prior, is_learned = spec.pop("prior", None), bool(spec["views"])
    spec["scorers"], spec["photo_scorers"] = spec.pop("views"), spec.pop("photo_views")
    if spec["fusion"]["name"] == "Ranker":  # Its hidden layer has only ever had one width.
        spec["fusion"]["settings"].pop("hidden", None)
        spec["fusion"]["settings"]["is_thorough"] = True
    for name, part in [*spec["scorers"].items(), *spec["photo_scorers"].items()]:
        if part["name"] in VIEWS_AS_SCORERS:
            part["name"] = part["name"].replace("View", "Scorer")
            arrays = _renamed(arrays, {f"views.{name}.0.": f"views.{name}.model."})
    if prior:
        arrays["prior.reach"] = np.array([frozen["reach"]])
        name = "WorldScorer" if prior == "world" else "TermsScorer"
        spec["scorers"] = spec["scorers"] | {"world": {"name": name, "settings": {}}}
    if "prior.is_spelled" in arrays:
        weight = np.float32(frozen["fitted"]["prior"]["spelling"])
        arrays["prior.spelling_weights"] = weight * arrays.pop("prior.is_spelled")
    if prior == "world" and not settings["options"]["world"]:
        arrays["prior.world.calibration"] = np.array(frozen["world_calibration"])
    min_learned, blend = spec.pop("min_learned", 0.002), under("blend", arrays)
    arrays = {name: array for name, array in arrays.items() if not name.startswith("blend.")}
    if is_learned:
        has_labels = blend.get("has_labels", np.ones(len(settings["categories"]), bool))
        arrays["blend.weights"] = blend.get("weights", np.ones((SITUATIONS, 1), np.float32))
        arrays["blend.unlabelled_odds"] = (~has_labels).astype(np.float32)
        arrays["blend.min_learned"] = np.array([min_learned], np.float32)
    # With a world model that the user trained, confidence was never fitted to that model.
    is_trusted = not settings["options"].get("world") and (prior == "world" or not is_learned)
    terms = {"prior.spelling.": "scorers.world.spelling."} if prior == "terms" else {}
    return _renamed(_calibrator(arrays, is_trusted), terms | frozen["renamed"]["places"])


def _posts(spec: Settings, arrays: Arrays, frozen: Settings) -> Arrays:
    """Give the new arrays, and change `spec` in place."""
    weights, has_labels = arrays.pop("blend.weights"), arrays.pop("blend.has_labels")
    by_scorer = zip(chain(*POST_SCORERS.values()), weights.T, strict=False)  # Format 1 has four.
    arrays |= prefixed("blend.weights", dict(by_scorer))
    arrays["blend.odds"], has_names = (~has_labels).astype(np.float32), spec["names"]
    spec["scorers"] = [n for key, names in POST_SCORERS.items() if spec.get(key) for n in names]
    for key in ("names", "ngrams", "knowledge"):
        spec.pop(key, None)
    if not has_names:  # A network alone needs only the shape of the categories' names.
        arrays["scorers.names.vectors"] = np.zeros((1, arrays["width"].item()), np.float32)
        arrays["scorers.names.shares"] = np.ones((1, len(has_labels)), np.float32)
    if "knowledge.kinds" in arrays:  # Such a model held no world model, and read the shipped one.
        shares = dict(zip(frozen["kinds"], arrays.pop("knowledge.kinds"), strict=True))
        world, nothing = World.load(), np.zeros(len(has_labels), np.float32)
        by_kind = [shares.get(kind, nothing) for kind in world.kinds]
        arrays["knowledge.clues.kind_shares"] = np.array(by_kind)
        arrays |= prefixed("knowledge.world", world.arrays)
        patterns = unpack_json(arrays["knowledge.clues.words"])
        arrays["knowledge.clues.words"] = pack_json([*map(_words_in, patterns)])
    arrays = {name.replace(".own.", ".within."): array for name, array in arrays.items()}
    # Posts whose text and photo disagree are a new group, which no held-out row vouches for.
    temperatures = arrays["calibration.temperatures"]
    arrays["calibration.temperatures"] = np.append(temperatures, temperatures[-1])
    arrays = _calibrator(arrays, has_names)
    arrays["calibrator.has_default_line"][-1] = False
    return _renamed(arrays, frozen["renamed"]["posts"])


def _words_in(pattern: str) -> list[str]:
    """Undo `posts.text.any_of`."""
    escaped = re.findall(r"(?:\\.|[^|])+", pattern.replace(r"\b(?:", "").replace(r")s?\b", ""))
    return [re.sub(r"\\(.)", r"\1", word) for word in escaped]


def _calibrator(arrays: Arrays, is_trusted: bool) -> Arrays:
    """Lay the held-out rows and the weights out anew. The review lines follow from those."""
    old = under("calibration", arrays)
    count, rows = len(old["temperatures"]), len(old["groups"])
    arrays = {name: array for name, array in arrays.items() if not name.startswith("calibration.")}
    weights = np.tile(UNCHANGED, (count, 1))
    if len(old.get("weights_of_signs", ())):  # Of the mean and the half difference of two logits.
        bias, mean, difference = old["weights_of_signs"].T
        weights = np.column_stack([bias, mean, (mean - difference) / 2])
    else:
        arrays["temperatures"] = old["temperatures"]
    has_start = np.zeros(count, bool)
    has_start[: len(old.get("margins", ()))] = ~np.isnan(old.get("margins", ()))
    mixes = [mix for mix in (np.ones(rows), old.get("weights", ())) if len(mix) == rows]
    calibrator = {
        "weights": weights,
        "is_calibrated": has_start | (np.bincount(old["groups"], minlength=count) >= MIN_ROWS),
        "has_default_line": np.full(count, is_trusted),
        "mixes": np.array(mixes, np.float32),
        **{name: old[name] for name in ("groups", "confidences", "correct")},
    }
    return arrays | prefixed("calibrator", calibrator)


def _renamed(arrays: Arrays, starts: dict[str, str]) -> Arrays:
    """Replace the longest of the `starts` that each name has."""
    found = {name: max(filter(name.startswith, starts), key=len, default="") for name in arrays}
    return {starts.get(old, "") + name[len(old) :]: arrays[name] for name, old in found.items()}

"""Tell what kind of place something is."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from placekind.errors import PlacekindError as PlacekindError
from placekind.extras import naming_extras
from placekind.garbage import paused_gc

if TYPE_CHECKING:
    from placekind.bulk.annotate import annotate_file as annotate_file
    from placekind.evaluation.evaluate import evaluate as evaluate
    from placekind.evaluation.reports import write_count_report as write_count_report
    from placekind.evaluation.reports import write_report as write_report
    from placekind.knowledge.pretrain import pretrain as pretrain
    from placekind.places.categories import explain_categories as explain_categories
    from placekind.places.classifier import PlaceClassifier as PlaceClassifier
    from placekind.places.convert import convert as convert
    from placekind.places.photos import read_photos as read_photos
    from placekind.places.storefronts import unmatched_signs as unmatched_signs
    from placekind.places.what import what as what
    from placekind.posts.classifier import PostClassifier as PostClassifier
    from placekind.progress import show_progress as show_progress
    from placekind.storage import load as load
    from placekind.tables.files import read_table as read_table
    from placekind.tables.files import write_table as write_table
    from placekind.tables.places import read_places as read_places
    from placekind.tables.posts import read_posts as read_posts
    from placekind.tables.rows import open_table as open_table

# Imported on first use: PyTorch alone takes seconds, and `--help` must not wait for it.
_MODULES = {
    "PlaceClassifier": "places.classifier",
    "PostClassifier": "posts.classifier",
    "annotate_file": "bulk.annotate",
    "convert": "places.convert",
    "evaluate": "evaluation.evaluate",
    "explain_categories": "places.categories",
    "load": "storage",
    "open_table": "tables.rows",
    "pretrain": "knowledge.pretrain",
    "read_photos": "places.photos",
    "read_places": "tables.places",
    "read_posts": "tables.posts",
    "read_table": "tables.files",
    "show_progress": "progress",
    "unmatched_signs": "places.storefronts",
    "what": "places.what",
    "write_count_report": "evaluation.reports",
    "write_report": "evaluation.reports",
    "write_table": "tables.files",
}
__all__ = ["PlacekindError", *_MODULES]


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'placekind' has no attribute {name!r}")
    with naming_extras(), paused_gc():
        return getattr(import_module(f"placekind.{_MODULES[name]}"), name)

"""From file to file, with a trained model."""

from functools import partial
from pathlib import Path
from typing import Any

from placekind.bulk.on_ray import annotate_on_ray
from placekind.bulk.parts import run_key
from placekind.bulk.stream import annotate_in_chunks
from placekind.learning.predictions import Summary
from placekind.loading import classifier_class, kind_of
from placekind.tables.files import check_format
from placekind.tables.source import Source

READING = ("encoding", "layer", "crs", "datum", "swap_axes")


def annotate_file(
    model: str | Path,
    file: str | Path,
    output: str | Path,
    columns: dict[str, str] | None = None,
    *,
    ray: str | None = None,
    **options: Any,
) -> Summary:
    """Annotate a file of any size with the model in a folder. A run that was cut off resumes.

    With `ray`, an address or "local", the input is Parquet and the output a folder. `options` are
    those of `open_table` and of `load`.
    """
    named = {f"{role}_column": header for role, header in (columns or {}).items()}
    source = Source.from_options({"file": file, "model": model, **named, **options})
    changes = {name: value for name, value in options.items() if name not in READING}
    return annotate_source(kind_of(model), Path(model), changes, source, Path(output), ray)


def annotate_source(
    kind: str, model: Path, changes: dict[str, Any], source: Source, output: Path, ray: str | None
) -> Summary:
    if not ray:
        source.check_output(output)
        check_format(output)
    changes = {name: value for name, value in changes.items() if value is not None}
    if isinstance(changes.get("photos"), str | Path):  # Workers start in other folders.
        changes = changes | {"photos": Path(changes["photos"]).absolute()}
    load = partial(classifier_class(kind).load, model.absolute(), **changes)
    key = run_key([source.file, *source.others], (source, changes, bool(ray)))
    if ray:
        summary = annotate_on_ray(load, source, output, key, ray)
    else:
        summary = annotate_in_chunks(load(), source, output, key)
    summary.warn()
    return summary

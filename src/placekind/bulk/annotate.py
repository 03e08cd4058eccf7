"""From file to file, with a trained model."""

from functools import partial
from pathlib import Path
from typing import Any

from placekind.bulk.parts import run_key
from placekind.bulk.stream import annotate_in_chunks
from placekind.estimator.predictions import Summary
from placekind.loading import classifier_class, kind_of
from placekind.tables.files import check_format
from placekind.tables.source import Source


def annotate_file(
    model: str | Path,
    file: str | Path,
    output: str | Path,
    columns: dict[str, str] | None = None,
    *,
    ray: str | None = None,
    encoding: str | None = None,
    layer: str | None = None,
    crs: str | None = None,
    datum: str = "wgs84",
    swap_axes: bool = False,
    **changes: Any,
) -> Summary:
    """Annotate a `file` of any size with the `model` in a folder. A run that was cut off resumes.

    With `ray`, an address or "local", the input is Parquet and the `output` a folder. `changes` are
    as in `load`, and the other arguments as in `open_table`.
    """
    others = [model, *(value for value in changes.values() if isinstance(value, str | Path))]
    source = Source.of(
        file, columns, encoding, layer, others, crs=crs, datum=datum, swap_axes=swap_axes
    )
    return annotate_source(kind_of(model), Path(model), changes, source, Path(output), ray)


def annotate_source(
    kind: str, model: Path, changes: dict[str, Any], source: Source, output: Path, ray: str | None
) -> Summary:
    if not ray:
        source.check_output(output)
        check_format(output)
    source = source.writing_to(output)
    changes = {name: value for name, value in changes.items() if value is not None}
    for name in ("photos", "places"):
        if isinstance(changes.get(name), str | Path):  # Workers start in other folders.
            changes[name] = Path(changes[name]).absolute()
    load = partial(classifier_class(kind).load, model.absolute(), **changes)
    key = run_key([source.file, *source.others], (source, changes, bool(ray)))
    if ray:
        from placekind.bulk.on_ray import annotate_on_ray

        summary = annotate_on_ray(load, source, output, key, ray)
    else:
        summary = annotate_in_chunks(load().model, source, output, key)
    summary.warn()
    return summary

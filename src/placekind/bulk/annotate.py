"""From file to file."""

from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from placekind.bulk.parts import run_key
from placekind.bulk.stream import LabelledError, annotate_in_chunks, handed_over
from placekind.estimator.classifier import Classifier
from placekind.estimator.predictions import Summary
from placekind.loading import classifier_class, kind_of
from placekind.progress import Quiet
from placekind.tables.chunks import Chunks
from placekind.tables.files import check_format, write_table
from placekind.tables.rows import Source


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
        loaded = load().model
        chunks = source.chunks(loaded.rows_per_chunk)
        summary = annotate_in_chunks(loaded, source, chunks, output, key)
    summary.warn()
    return summary


def fill_in(classifier: Classifier, source: Source, output: Path) -> Summary:
    """As `fit_annotate`, from file to file. A long table with no labels is streamed."""
    source.check_output(output)
    check_format(output)
    source, model = source.writing_to(output), classifier.model
    tables, count = source.chunks(model.rows_per_chunk)
    first = list(islice(tables, 2))
    if len(first) == 1:
        whole = source.opened(first.pop())
    else:
        with Quiet():
            rows = model.read(source.opened(first[0]), source.columns, to_learn=True)
        if not rows["category"].count() and (streaming := model.for_stream(rows)):
            key = run_key([source.file, *source.others], (source, classifier.get_params()))
            chunks = Chunks(chain(handed_over(first), tables), count)
            with suppress(LabelledError):
                return annotate_in_chunks(streaming, source, chunks, output, key, is_trained=False)
        whole = source.open()
    table = classifier.fit_annotate(whole, source.columns)
    write_table(table, output, source.columns, source.options)
    assert isinstance(classifier.summary, Summary)
    return classifier.summary

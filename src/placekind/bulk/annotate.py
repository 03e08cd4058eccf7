"""Annotate from file to file: a short table whole, and a long one as a stream or on Ray."""

from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from placekind.errors import PlacekindError
from placekind.estimator.additions import Additions
from placekind.estimator.classifier import Classifier
from placekind.estimator.predictions import Summary
from placekind.storage import load
from placekind.tables.files import check_format, write_table
from placekind.tables.rows import Source


def annotate_file(
    model: str | Path,
    file: str | Path,
    output: str | Path,
    columns: dict[str, str] | None = None,
    *,
    explain: bool = False,
    fill: bool = False,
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
    as in `load`, `explain` and `fill` as in `annotate`, and the other arguments as in `open_table`.
    """
    others = [model, *(value for value in changes.values() if isinstance(value, str | Path))]
    source = Source.of(
        file, columns, encoding, layer, others, crs=crs, datum=datum, swap_axes=swap_axes
    )
    make = partial(load, folder=model, **changes)
    return annotate_source(make, source, Path(output), Additions(explain, fill), ray)


def annotate_source(
    make: partial[Classifier], source: Source, output: Path, additions: Additions, ray: str | None
) -> Summary:
    """Do what `annotate` does, or `fit_annotate` if `make` gives an untrained classifier.

    A long table is streamed, unless it has labels to learn from.
    """
    source = source.writing_to(output)
    if ray and any(additions):
        raise PlacekindError("Ray neither explains nor fills. Leave out --ray.")
    if ray:
        from placekind.bulk.on_ray import annotate_on_ray

        return annotate_on_ray(make, source, output, ray)
    classifier = make()
    source.check_output(output)
    check_format(output)
    chunks = source.chunks(classifier.model.rows_per_chunk)
    if len(first := list(islice(chunks.tables, 2))) == 1:
        whole = source.opened(first.pop())
    else:
        from placekind.bulk import stream  # A short table starts sooner without.

        chunks = chunks._replace(tables=chain(stream.handed_over(first), chunks.tables))
        with suppress(stream.NeedsWholeTableError):
            (summary := stream.stream(classifier, source, chunks, output, additions)).warn()
            return summary
        whole = source.open()
    annotate = classifier.annotate if classifier.is_fitted else classifier.fit_annotate
    table = annotate(whole, source.columns, **additions._asdict())
    write_table(table, output, source.columns, source.options)
    assert isinstance(classifier.summary, Summary)
    return classifier.summary

"""What `placekind review` does."""

import webbrowser
from dataclasses import replace
from pathlib import Path
from threading import Thread

from placekind.cli.review import ReviewOptions
from placekind.errors import PlacekindError
from placekind.places.photos import RADIUS_METRES, StreetPhotos
from placekind.progress import log
from placekind.review.annotated import Annotated, holds_places
from placekind.review.context import Context
from placekind.review.export import apply_decisions
from placekind.review.rating import Comparison
from placekind.review.session import Review
from placekind.review.store import Store, beside
from placekind.tables.files import check_format, write_table
from placekind.tables.source import Source
from placekind.web.local import LOOPBACK, run
from placekind.web.review_page import make_page


def run_review(source: Source, options: ReviewOptions) -> None:
    output, other = options.export, options.compare
    kept = options.decisions or beside(source.file.resolve())
    if output:
        source.check_output(output)
        check_format(output)
    context = _context(source, options)
    table = context.table
    if output and not kept.is_file():
        raise PlacekindError(
            f"There are no decisions in {kept}. Review the table first, or name their file with "
            "--decisions."
        )
    if output and not other:
        decided = apply_decisions(table, Store(kept).decisions())
        write_table(decided, output, source.columns, table.opened.reference)
        log.info(f"Wrote {output}")
        return
    table.predicted_rows()  # Refuses a table that has none, before a file is made beside it.
    if not other:
        _open_page(Review(context, Store(kept)), source.file, kept, options)
        return
    if other.resolve() == source.file.resolve():
        raise PlacekindError("--compare names the same file. Give another method's output.")
    rival = Annotated.read(replace(source, file=other).open(), source.columns)
    methods = {str(source.file): table, str(other): rival}
    comparison = Comparison(context, methods, Store(kept), options.sample, options.seed)
    if output:
        write_table(comparison.scores(), output)
        log.info(f"Wrote {output}")
    else:
        _open_page(comparison, source.file, kept, options)


def _context(source: Source, options: ReviewOptions) -> Context:
    opened, photos = source.open(), options.photos
    if not holds_places(opened, source.columns):
        opened, photos = replace(opened, folder=photos or opened.folder), None
    radius, datum = options.photo_radius or RADIUS_METRES, options.photo_datum or "wgs84"
    return Context(
        Annotated.read(opened, source.columns, options.level), StreetPhotos(photos, radius, datum)
    )


def _open_page(work: Review | Comparison, file: Path, kept: Path, options: ReviewOptions) -> None:
    app, path = make_page(work, file, options.tiles)

    def announce(address: str) -> None:
        log.info(f"Each decision goes into {kept} at once. Ctrl+C stops the page.")
        print(address + path, flush=True)
        if options.browser:  # Some browsers do not return until the page has loaded.
            Thread(target=webbrowser.open, args=[address + path], daemon=True).start()

    run(app, LOOPBACK, options.port, announce)

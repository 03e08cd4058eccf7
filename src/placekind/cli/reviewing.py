"""What `placekind review` does."""

import webbrowser
from dataclasses import replace
from pathlib import Path
from threading import Thread

from placekind.cli.review import ReviewOptions
from placekind.errors import PlacekindError
from placekind.knowledge.builtin import read_list
from placekind.outputs import atomic, is_piped
from placekind.places.photos import RADIUS_METRES, StreetPhotos
from placekind.progress import log
from placekind.review.annotated import Annotated, holds_places
from placekind.review.context import Context
from placekind.review.export import apply_decisions
from placekind.review.openstreetmap import challenge
from placekind.review.rating import Comparison
from placekind.review.refitting import Refitter
from placekind.review.session import Review
from placekind.review.store import Decision, Store, beside
from placekind.tables.files import check_format, write_table
from placekind.tables.photos import starting_from
from placekind.tables.reviewed import is_decided
from placekind.tables.rows import Source


def run_review(source: Source, options: ReviewOptions) -> None:
    if is_piped(source.file) and not options.decisions:
        raise PlacekindError("A piped table has no folder to keep decisions in. Give --decisions.")
    kept = options.decisions or beside(source.file.resolve())
    source.check_outputs(options.export, options.maproulette)
    if options.export:
        check_format(options.export)
    context = _context(source.writing_to(options.export or source.file), kept, options)
    is_export = not options.decisions and is_decided(context.table.opened.table).any()
    is_reviewed = kept.is_file() or is_export
    if (options.export or options.maproulette) and not is_reviewed:
        raise PlacekindError(
            f"There are no decisions in {kept}. Review the table first, or name their file with "
            "--decisions."
        )
    if options.compare:
        _compare(source, context, kept, options.compare, options)
    elif options.export or options.maproulette:
        _export(context.table, Store(kept).decisions() if kept.is_file() else [], options)
    else:
        table = context.table
        table.predicted_rows()  # Refuses a table that has none, before a file is made beside it.
        listed = read_list(options.categories, table.level).categories if options.categories else []
        given = {"categories": options.categories, "backbone": options.backbone}
        given |= {} if table.holds_places else {"text_backbone": options.text_backbone}
        review = Review(
            table, Store(kept), listed, Refitter(table, given) if options.learn else None
        )
        _open_page(review, context, source.file, kept, options)


def _export(table: Annotated, decisions: list[Decision], options: ReviewOptions) -> None:
    if options.maproulette:
        tasks = challenge(table, decisions)
        with atomic(options.maproulette) as draft:
            draft.write_bytes(tasks.encode())
        log.info(f"Wrote {options.maproulette}")
    if options.export:
        decided = apply_decisions(table, decisions)
        write_table(decided, options.export, table.columns, table.opened.options)
        log.info(f"Wrote {options.export}")


def _compare(
    source: Source, context: Context, kept: Path, other: Path, options: ReviewOptions
) -> None:
    context.table.predicted_rows()
    if other.resolve() == source.file.resolve():
        raise PlacekindError("--compare names the same file. Give another method's output.")
    if options.maproulette:
        raise PlacekindError("Ratings change no place. With --compare, leave out --maproulette.")
    rival = Annotated.read(replace(source, file=other).open(), source.columns)
    rival = rival.matching(_stored_keys(kept))
    methods = {source.file.name: context.table, other.name: rival}  # The scores get shared.
    if len(methods) == 1:
        methods = {f"1: {source.file.name}": context.table, f"2: {other.name}": rival}
    comparison = Comparison(context, methods, Store(kept), options.sample, options.seed)
    if not options.export:
        _open_page(comparison, context, source.file, kept, options)
    elif (scores := comparison.scores())["rows"].sum():
        write_table(scores, options.export)
        log.info(f"Wrote {options.export}")
    else:
        raise PlacekindError(
            f"{kept} has no ratings of these two tables. Rate them first, or name the file of "
            "their ratings with --decisions."
        )


def _context(source: Source, kept: Path, options: ReviewOptions) -> Context:
    opened, photos = source.open(), options.photos
    if not holds_places(opened, source.columns):
        opened, photos = starting_from(opened, photos) if photos else opened, None
    radius, datum = options.photo_radius or RADIUS_METRES, options.photo_datum or "wgs84"
    table = Annotated.read(opened, source.columns, options.level).matching(_stored_keys(kept))
    return Context(table, StreetPhotos(photos, radius, datum))


def _stored_keys(kept: Path) -> set[str]:
    if not kept.is_file():
        return set()
    store = Store(kept)
    return {made.row_key for made in store.decisions()} | {mark.row_key for mark in store.ratings()}


def _open_page(
    work: Review | Comparison, context: Context, file: Path, kept: Path, options: ReviewOptions
) -> None:
    # These need the server extra, which an export does not.
    from placekind.web.review_page import make_page
    from placekind.web.server import LOOPBACK, run

    app, path = make_page(work, context, file, options.tiles)

    def announce(address: str) -> None:
        log.info(f"Each decision goes into {kept} at once. Ctrl+C stops the page.")
        print(address + path, flush=True)
        if options.browser:  # Some browsers do not return until the page has loaded.
            Thread(target=webbrowser.open, args=[address + path], daemon=True).start()

    run(app, LOOPBACK, options.port, announce)

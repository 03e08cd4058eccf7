"""What `placekind review` does: open a page, or export what was decided on one."""

import webbrowser
from dataclasses import replace
from pathlib import Path
from threading import Thread

from placekind.cli.command import Arguments, wrote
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
from placekind.review.store import Store
from placekind.tables.files import write_table
from placekind.tables.photos import starting_from
from placekind.tables.reviewed import is_decided


def run_review(args: Arguments) -> None:
    if is_piped(args.file) and not args.decisions:
        raise PlacekindError("A piped table has no folder to keep decisions in. Give --decisions.")
    kept = args.decisions or Path(f"{args.file.resolve()}.decisions")
    source, photos = args.checked_source(), args.photos
    opened = source.writing_to(args.export or args.file).open()
    if photos and not holds_places(opened, source.columns):
        opened, photos = starting_from(opened, photos), None
    stored = Store(kept).row_keys() if kept.is_file() else set()
    table = Annotated.read(opened, source.columns, args.level).matching(stored)
    street = StreetPhotos(photos, args.photo_radius or RADIUS_METRES, args.photo_datum or "wgs84")

    is_reviewed = kept.is_file() or (not args.decisions and is_decided(opened.table).any())
    if (args.export or args.maproulette) and not is_reviewed:
        raise PlacekindError(
            f"There are no decisions in {kept}. Review the table first, or name their file with "
            "--decisions."
        )
    if (args.export or args.maproulette) and not args.compare:
        return _export(table, kept, args)
    table.predicted_rows()  # Refuses a table that has none, before a file is made beside it.
    if args.compare:
        rival = Annotated.read(replace(source, file=args.compare).open(), source.columns)
        return _compare(Context(table, street), rival.matching(stored), kept, args)
    listed = read_list(args.categories, table.level).categories if args.categories else []
    options = {"categories": args.categories, "backbone": args.backbone}
    options |= {} if table.holds_places else {"text_backbone": args.text_backbone}
    review = Review(table, Store(kept), listed, Refitter(table, options) if args.learn else None)
    return _open_page(review, Context(table, street), kept, args)


def _export(table: Annotated, kept: Path, args: Arguments) -> None:
    decisions = Store(kept).decisions() if kept.is_file() else []
    if args.maproulette:
        with atomic(args.maproulette) as draft:
            draft.write_bytes(challenge(table, decisions).encode())
        wrote(args.maproulette)
    if args.export:
        decided = apply_decisions(table, decisions)
        write_table(decided, args.export, table.columns, table.opened.options)
        wrote(args.export)


def _compare(context: Context, rival: Annotated, kept: Path, args: Arguments) -> None:
    if args.compare.resolve() == args.file.resolve():
        raise PlacekindError("--compare names the same file. Give another method's output.")
    if args.maproulette:
        raise PlacekindError("Ratings change no place. With --compare, leave out --maproulette.")
    methods = {args.file.name: context.table, args.compare.name: rival}  # The scores get shared.
    if len(methods) == 1:
        methods = {f"1: {args.file.name}": context.table, f"2: {args.file.name}": rival}
    comparison = Comparison(context, methods, Store(kept), args.sample, args.seed)
    if not args.export:
        _open_page(comparison, context, kept, args)
    elif (scores := comparison.scores())["rows"].sum():
        write_table(scores, args.export)
        wrote(args.export)
    else:
        raise PlacekindError(
            f"{kept} has no ratings of these two tables. Rate them first, or name the file of "
            "their ratings with --decisions."
        )


def _open_page(work: Review | Comparison, context: Context, kept: Path, args: Arguments) -> None:
    # These need the server extra, which an export does not.
    from placekind.web.review_page import make_page
    from placekind.web.server import LOOPBACK, run

    app, path = make_page(work, context, args.file, args.tiles)

    def announce(address: str) -> None:
        log.info(f"Each decision goes into {kept} at once. Ctrl+C stops the page.")
        print(address + path, flush=True)
        if args.browser:  # Some browsers do not return until the page has loaded.
            Thread(target=webbrowser.open, args=[address + path], daemon=True).start()

    run(app, LOOPBACK, args.port, announce)

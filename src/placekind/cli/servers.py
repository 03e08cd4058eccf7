"""The commands that listen on an address: `review` and `serve`."""

import gc
import os
from pathlib import Path

import click

from placekind.cli import options
from placekind.cli.command import MAIN, Arguments, command
from placekind.cli.options import ADVANCED, PREDICTING, Option
from placekind.errors import PlacekindError
from placekind.extras import require
from placekind.progress import log, show_progress

MIN_TOKEN_LENGTH = 16
REVIEWED_COLUMNS = ("name", "lon", "lat", "position", "category", "image", "text")


@command(
    [MAIN],
    options.TABLE,
    Option("--export OUT", "Write the decided table, or the scores, and open no page."),
    Option("--maproulette OUT", "Write the changed places as a challenge instead."),
    Option("--categories A,B,...|FILE", "The list that `annotate` was given, if any."),
    Option("--learn/--no-learn", "Refit in the background, as labels come in.", default=True),
    Option("--tiles osm|URL", "A base map. Its server learns which areas you look at."),
    Option("--compare FILE", "Another method's output: have raters judge both, blind."),
    Option("--sample N", "Rows to rate.  [default: 200]", type=click.IntRange(1), default=200),
    Option("--seed N", "Picks the raters' sample.", type=click.IntRange(0), default=0),
    Option("--level N", "Cut labels to this many levels.  [default: as the predictions]"),
    Option("--port N", "The page's port.  [default: a free one]", default=0),
    Option("--browser/--no-browser", "Open the page in the default browser.", default=True),
    Option("--decisions PATH", "Their file.  [default: FILE.decisions]", ADVANCED),
    *options.STREET_PHOTOS,
    Option("--photos PATH", "Street photos, or the folder that posts' paths start from."),
    options.BACKBONE,
    options.TEXT_BACKBONE,
    *options.READING,
    *(options.COLUMNS[role] for role in REVIEWED_COLUMNS),
)
def review(args: Arguments) -> None:
    """Go through what annotate or audit wrote, on a page that stays on this machine."""
    if not (args.export or args.maproulette):
        require("server")
    from placekind.cli.reviewing import run_review

    run_review(args)


@command(
    [MAIN],
    click.Argument(["folder"], metavar="DIR", type=Path),
    Option("--port N", "0 picks a free one.  [default: 8000]", default=8000),
    Option("--host ADDRESS", "Any but the default, 127.0.0.1, needs a token.", default="127.0.0.1"),
    Option(
        "--token TEXT", "What clients send as Bearer.", envvar="PLACEKIND_TOKEN", show_envvar=True
    ),
    *PREDICTING,
    without=["level"],
)
def serve(args: Arguments) -> None:
    """Answer predictions of the model in DIR over HTTP. The page /docs describes the requests."""
    # Threads of its own only slow Polars down on a request's few rows. It reads this on import.
    os.environ.setdefault("POLARS_MAX_THREADS", "1")
    from placekind.encoders.cache import Cache
    from placekind.storage import kind_of, load
    from placekind.web.api import make_app
    from placekind.web.server import is_loopback, run

    if (token := args.token) is None and not is_loopback(args.host):
        raise PlacekindError(
            f"Other machines could reach {args.host!r}, so it needs a token. Set PLACEKIND_TOKEN "
            "to one."
        )
    if token is not None and len(token) < MIN_TOKEN_LENGTH:
        raise PlacekindError(f"The token must have at least {MIN_TOKEN_LENGTH} characters.")
    kind = kind_of(args.folder)
    for name in args.given(*(option for option in PREDICTING if option.kind not in ("", kind))):
        raise PlacekindError(f"--{name.replace('_', '-')} is not for a model of {kind}.")
    app = make_app(load(args.folder, **args.given(*PREDICTING)).model, token)
    Cache.is_read_only = True
    gc.freeze()  # A search of the model's objects for garbage would stall a request.

    def announce(address: str) -> None:
        log.info(f"Serving {kind}. {address}/docs describes the requests. Ctrl+C stops it.")
        print(address, flush=True)
        show_progress(False)

    run(app, args.host, args.port, announce)

"""`placekind serve`"""

import gc
import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from placekind.cli.options import PlaceModelOptions, PostModelOptions, given

MIN_TOKEN_LENGTH = 16


@dataclass
class AnyModelOptions(PlaceModelOptions, PostModelOptions):
    """A model's folder says which kind it is."""


def serve(
    folder: Annotated[Path, Argument(metavar="DIR", help="A model of places or of posts.")],
    options: AnyModelOptions,
    port: Annotated[int, Option(metavar="N", help="0 picks a free one.")] = 8000,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Any but this machine's own needs a token.")
    ] = "127.0.0.1",
    token: Annotated[
        str | None,
        Option(metavar="TEXT", envvar="PLACEKIND_TOKEN", help="What clients must send as Bearer."),
    ] = None,
) -> None:
    """Answer predictions over HTTP. The page /docs describes the requests."""
    # Threads of its own only slow Polars down on a request's few rows. It reads this on import.
    os.environ.setdefault("POLARS_MAX_THREADS", "1")
    from placekind.encoders.cache import Cache
    from placekind.errors import PlacekindError
    from placekind.progress import log, show_progress
    from placekind.storage import kind_of, load
    from placekind.web.api import make_app
    from placekind.web.server import is_loopback, run

    if token is None and not is_loopback(host):
        raise PlacekindError(
            f"Other machines could reach {host!r}, so it needs a token. Set PLACEKIND_TOKEN to one."
        )
    if token is not None and len(token) < MIN_TOKEN_LENGTH:
        raise PlacekindError(f"The token must have at least {MIN_TOKEN_LENGTH} characters.")
    allowed = fields(PostModelOptions if kind_of(folder) == "posts" else PlaceModelOptions)
    for name in given(options).keys() - {field.name for field in allowed}:
        raise PlacekindError(f"--{name.replace('_', '-')} is not for a model of {kind_of(folder)}.")
    model = load(folder, **given(options)).model
    app = make_app(model, token)
    Cache.is_read_only = True
    gc.freeze()  # A search of the model's objects for garbage would stall a request.

    def announce(address: str) -> None:
        log.info(f"Serving {model.kind}. {address}/docs describes the requests. Ctrl+C stops it.")
        print(address, flush=True)
        show_progress(False)

    run(app, host, port, announce)

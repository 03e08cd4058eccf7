"""`placekind serve`"""

import gc
import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from placekind.cli import options as o
from placekind.cli import places as p

SHORTEST_TOKEN = 16


def serve(
    folder: Annotated[Path, Argument(metavar="DIR", help="A model of places or of posts.")],
    port: Annotated[int, Option(metavar="N", help="0 picks a free one.")] = 8000,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Any but this machine's own needs a token.")
    ] = "127.0.0.1",
    token: Annotated[
        str | None,
        Option(metavar="TEXT", envvar="PLACEKIND_TOKEN", help="What clients must send as Bearer."),
    ] = None,
    photos: p.Photos = None,
    photo_datum: p.Datum = None,
    backbone: Annotated[
        str | None, Option(metavar="NAME|DIR", help="A copy of the model's pretrained model.")
    ] = None,
    photo_backbone: p.PhotoBackbone = None,
    precision: o.Precision = None,
    device: o.Device = "auto",
    quiet: o.Quiet = False,
) -> None:
    """Answer predictions over HTTP. The page /docs describes the requests."""
    # Threads of its own only slow Polars down on a request's few rows. It reads this on import.
    os.environ.setdefault("POLARS_MAX_THREADS", "1")
    from placekind.encoders.cache import Cache
    from placekind.errors import PlacekindError
    from placekind.loading import kind_of, load
    from placekind.progress import log, show_progress
    from placekind.web.api import make_app
    from placekind.web.local import is_loopback, run

    show_progress(not quiet)
    if token is None and not is_loopback(host):
        raise PlacekindError(
            f"Other machines could reach {host!r}, so it needs a token. Set PLACEKIND_TOKEN to one."
        )
    if token is not None and len(token) < SHORTEST_TOKEN:
        raise PlacekindError(f"The token must have at least {SHORTEST_TOKEN} characters.")
    if kind_of(folder) == "posts" and (photos or photo_datum or photo_backbone):
        raise PlacekindError("Street photos are for a model of places. Posts bring their own.")
    street = {"photos": photos, "photo_datum": photo_datum, "photo_backbone": photo_backbone}
    model = load(folder, backbone=backbone, precision=precision, device=device, **street)
    app = make_app(model, token)
    Cache.is_read_only = True
    gc.freeze()  # A search of the model's objects for garbage would stall a request.

    def announce(address: str) -> None:
        log.info(f"Serving {model.kind}. {address}/docs describes the requests. Ctrl+C stops it.")
        print(address, flush=True)
        show_progress(False)

    run(app, host, port, announce)

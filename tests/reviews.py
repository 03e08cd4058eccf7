"""Annotated tables to review, and the command as a process of its own."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from placekind import open_table
from placekind.places.photos import StreetPhotos
from placekind.review.annotated import Annotated
from placekind.review.context import Context
from placekind.review.session import Review
from placekind.web.review_page import make_page


def annotated():
    return pl.DataFrame(
        {
            "id": ["007", "008", "009", "010", "011"],
            "name": ["Old Bank", "Sure Bank", "Unsure", "Twin", "Twin"],
            "lon": [24.9, 24.901, 24.902, 24.903, 24.903],
            "lat": 60.2,
            "type": [" Bank", None, None, None, None],
            "predicted_category": [None, "Bank", "cafe", "bar", "bar"],
            "confidence": [None, 0.99, 0.2, 0.5, 0.5],
            "needs_review": [False, False, True, True, True],
            "alternatives": [None, "{}", '{"pub": 0.1}', "typed over", "{}"],
        }
    )


def context(table):
    return Context(Annotated.read(open_table(table), {}), StreetPhotos())


@contextmanager
def running(*arguments):
    """Gives the process, and the address that it printed. It is killed at the end."""
    command = [sys.executable, "-m", "placekind", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


def review(table, store, **options):
    return Review(context(table).table, store, **options)


def page_of(table, store, tiles=None, **options):
    """The app, and the path of its page."""
    shown = context(table)
    return make_page(Review(shown.table, store, **options), shown, Path("out.csv"), tiles)

"""One HTML page of an evaluation. It holds no script, and loads nothing from anywhere."""

import base64
import io
import os
from pathlib import Path
from typing import Any

import polars as pl

from placekind.evaluation.charts import charts
from placekind.evaluation.errors import IS_WRONG
from placekind.evaluation.evaluate import Evaluation, Result
from placekind.evaluation.figures import (
    category_table,
    confusion_table,
    similar_photos_table,
    study_table,
    summary_table,
    tested_on,
)
from placekind.evaluation.pages import write_page
from placekind.progress import log

MATRIX_CATEGORIES, WORST_ERRORS, THUMBNAIL_SIDE = 25, 20, 160


def write_report(
    evaluation: Evaluation, path: str | Path, photos: str | Path | None = None
) -> None:
    """Write the page. It shows only photos within the folder `photos`, by default the table's.

    A report gets shared, and a table from someone else can name any picture on this machine.
    """
    folder = Path(photos or evaluation.folder).resolve()
    methods = [
        {
            "result": result,
            "categories": category_table(result),
            "confusions": confusion_table(result),
            "matrix": _matrix(result.outcomes),
            "worst": _worst_errors(result, evaluation.rows, folder),
        }
        for result in evaluation.results
    ]
    write_page(
        "report.html",
        Path(path),
        evaluation=evaluation,
        summary=summary_table(evaluation),
        tested_on=tested_on(evaluation),
        studies=study_table(evaluation),
        similar_photos=similar_photos_table(evaluation),
        charts=charts(evaluation),
        methods=methods,
    )


def _matrix(outcomes: pl.DataFrame) -> dict[str, Any]:
    """For the largest categories, the number predicted as each of them and as any other."""
    sizes = outcomes["category"].value_counts().sort("count", "category", descending=[True, False])
    names = sizes["category"].head(MATRIX_CATEGORIES).to_list()
    pairs = outcomes.group_by("category", "predicted_category").len()
    counts = {(true, predicted): count for true, predicted, count in pairs.iter_rows()}
    rows = []
    for name, size in sizes.head(MATRIX_CATEGORIES).iter_rows():
        cells = [counts.get((name, predicted), 0) for predicted in names]
        rows.append({"name": name, "size": size, "cells": cells, "other": size - sum(cells)})
    return {"names": names, "rows": rows, "has_other": any(row["other"] for row in rows)}


def _worst_errors(result: Result, rows: pl.DataFrame, folder: Path) -> list[dict[str, Any]]:
    worst = result.outcomes.filter(IS_WRONG).sort("confidence", descending=True).head(WORST_ERRORS)
    errors, outside = [], 0
    for outcome, row in zip(worst.to_dicts(), rows[worst["row"]].to_dicts(), strict=True):
        inside = [
            p for p in row.get("image", []) if Path(os.path.realpath(p)).is_relative_to(folder)
        ]
        outside += len(inside) < len(row.get("image", []))
        photos = map(_thumbnail, inside[:1])
        errors.append(
            outcome | {"text": row.get("name") or row.get("text", ""), "photo": "".join(photos)}
        )
    if outside:
        log.warning(
            f"The report leaves out photos of {outside} posts, which are not within "
            f"{folder}. --report-photos names another folder."
        )
    return errors


def _thumbnail(path: str) -> str:
    """A small JPEG in base64, without the photo's metadata, or "" if it cannot be read."""
    from placekind.encoders.photos import PhotoError, decode_photo, read_photo  # Needs Pillow.

    try:
        photo = decode_photo(read_photo(path), THUMBNAIL_SIDE)
    except PhotoError:
        return ""
    photo.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    photo.info.clear()
    data = io.BytesIO()
    photo.save(data, "JPEG")
    return base64.b64encode(data.getvalue()).decode()

"""Print an evaluation's tables on standard output."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from placekind.evaluation.evaluate import Evaluation
from placekind.evaluation.figures import (
    category_table,
    similar_photos_table,
    study_table,
    summary_table,
    tested_on,
)
from placekind.progress import printable

MIN_COLUMNS, COLUMN_WIDTH = 4, 15


def show_evaluation(evaluation: Evaluation, per_category: bool) -> None:
    _show(tested_on(evaluation), *summary_table(evaluation))
    if any(result.studies for result in evaluation.results):
        _show("Studies", *study_table(evaluation))
    if evaluation.similar_photos:
        _show("Other places with the same category", *similar_photos_table(evaluation))
    if per_category:
        for result in evaluation.results:
            _show(result.method, *category_table(result))


def _show(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 1_000  # A file or a pipe has no edge to wrap at.
    console.print(title)
    # Many methods go on in further tables, each with the first column again.
    step = max(MIN_COLUMNS, console.width // COLUMN_WIDTH - 2)
    for first in range(1, len(header), step):
        table = Table(box=box.SIMPLE_HEAD)
        table.add_column(header[0], overflow="fold")
        for name in header[first : first + step]:
            table.add_column(name, justify="right", overflow="fold")
        for row in rows:
            table.add_row(*map(printable, [row[0], *row[first : first + step]]))
        console.print(table)

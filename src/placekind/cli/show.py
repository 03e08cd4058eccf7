"""Print results on standard output."""

from collections.abc import Iterable, Sequence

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


def show_evaluation(evaluation: Evaluation, per_category: bool) -> None:
    _show(tested_on(evaluation), *summary_table(evaluation))
    if any(result.studies for result in evaluation.results):
        _show("Studies", *study_table(evaluation))
    if evaluation.similar_photos:
        _show("Other places with the same category", *similar_photos_table(evaluation))
    if per_category:
        for result in evaluation.results:
            _show(result.method, *category_table(result))


def _show(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD)
    for number, name in enumerate(header):
        table.add_column(name, justify="right" if number else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 1_000  # A file or a pipe has no edge to wrap at.
    console.print(title, table)

"""`placekind categories`"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from placekind.cli.options import ListOptions, OutFile, given
from placekind.progress import log


def categories(
    listed: Annotated[str, Argument(metavar="A,B,...|FILE", help="A list of categories.")],
    output: OutFile,
    options: ListOptions,
) -> None:
    """Show what each category was taken to mean. Edit the table, and give it as --categories."""
    from placekind.outputs import check_output
    from placekind.places.categories import explain_categories
    from placekind.tables.files import check_format, write_table

    check_output(output, source=Path(listed))
    check_format(output)
    write_table(explain_categories(listed, **given(options)), output)
    log.info(f"Wrote {output}")

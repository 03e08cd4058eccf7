"""`-` for standard input and output, as CSV.

Both pass through temporary files. So a table of any length takes no more memory than its file
would, it gets the same answers, and a run that fails has written no half of a table.
"""

import codecs
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from placekind.errors import PlacekindError
from placekind.outputs import PIPE_PREFIX, writing
from placekind.progress import notices

# The commands' parameters that name a table.
INPUTS, OUTPUTS = ("file", "files", "listed"), ("output", "export", "write_crosswalk")


@contextmanager
def piped(arguments: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Give a command's arguments with a file for each `-`. On success the output is printed."""
    dashes = [name for name, value in arguments.items() if _is_dash(value, name in INPUTS)]
    if not dashes:
        yield arguments
        return
    if others := [name for name in dashes if name not in (*INPUTS, *OUTPUTS)]:
        option = others[0].removesuffix("_file").replace("_", "-")
        raise PlacekindError(f"Only the table can be piped. Give --{option} a path, and not -.")
    with TemporaryDirectory(prefix=PIPE_PREFIX) as folder:
        stdin, stdout = (
            Path(folder, f"standard {end}.csv").resolve() for end in ("input", "output")
        )

        def reword(message: str) -> str:
            return message.replace(str(stdin), stdin.stem).replace(str(stdout), stdout.stem)

        if set(dashes) & set(INPUTS):
            with writing(stdin), stdin.open("wb") as file:
                shutil.copyfileobj(sys.stdin.buffer, file)
        notices.start(reword)
        try:
            yield arguments | {
                name: _with_file(arguments[name], stdin if name in INPUTS else stdout)
                for name in dashes
            }
        except PlacekindError as error:
            raise PlacekindError(reword(str(error))) from error
        if stdout.exists():
            with stdout.open("rb") as table:
                table.seek(len(codecs.BOM_UTF8))  # It helps Excel, and spoils the header for awk.
                shutil.copyfileobj(table, sys.stdout.buffer)
                sys.stdout.buffer.flush()


def _is_dash(value: Any, is_input: bool) -> bool:
    if isinstance(value, list | tuple):
        return any(_is_dash(item, is_input) for item in value)
    return (is_input or isinstance(value, Path)) and str(value) == "-"


def _with_file(value: Any, file: Path) -> Any:
    if isinstance(value, list | tuple):
        return [_with_file(item, file) for item in value]
    return type(value)(file) if str(value) == "-" else value

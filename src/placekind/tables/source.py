"""A file to read, with the options that say how."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from placekind.errors import PlacekindError
from placekind.outputs import check_output
from placekind.tables.chunks import Chunks
from placekind.tables.columns import Columns
from placekind.tables.files import read_chunks, read_table
from placekind.tables.formats.base import Reading
from placekind.tables.positions import Georeference
from placekind.tables.rows import OpenTable


@dataclass(frozen=True)
class Source:
    file: Path
    columns: Columns = field(default_factory=dict)
    encoding: str | None = None
    layer: str | None = None
    reference: Georeference = field(default_factory=Georeference)
    others: tuple[Path, ...] = ()  # The run's other inputs, which no output may replace either.
    destination: Path | None = None  # As in `OpenTable`.

    @classmethod
    def of(
        cls,
        file: str | Path,
        columns: Columns | None = None,
        encoding: str | None = None,
        layer: str | None = None,
        others: Iterable[str | Path | None] = (),
        **reference: Any,
    ) -> Self:
        """From the arguments of `open_table`."""
        paths = tuple(Path(other) for other in others if other)
        return cls(Path(file), columns or {}, encoding, layer, Georeference(**reference), paths)

    def writing_to(self, output: Path) -> Self:
        return replace(self, destination=output.parent)

    def open(self) -> OpenTable:
        headers = self.columns.values()
        whole = read_table(self.file, encoding=self.encoding, layer=self.layer, headers=headers)
        return self.opened(whole)

    def chunks(self, max_rows: int) -> Chunks:
        how = Reading(self.encoding, self.layer, frozenset(self.columns.values()))
        return read_chunks(self.file, how, max_rows)

    def opened(self, table: pa.Table, is_partial: bool = False) -> OpenTable:
        """For the file's table, or a chunk of it."""
        return OpenTable(
            table, self.file.parent, is_partial, self.reference, self.file.name, self.destination
        )

    def check_output(self, output: Path, folder: bool = False) -> None:
        if self.file.is_dir() and self.file.resolve() in output.resolve().parents:
            raise PlacekindError(f"The output {output} is within the input. Choose another folder.")
        for source in (self.file, *self.others):
            check_output(output, source=source, folder=folder)

    def check_outputs(self, *outputs: Path | None) -> None:
        paths = [output for output in outputs if output]
        for output in paths:
            self.check_output(output)
        if len({path.resolve() for path in paths}) < len(paths):
            raise PlacekindError(f"Two outputs are both {paths[-1]}. Give each its own file.")

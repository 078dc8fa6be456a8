"""Inputs that Python holds, as the temporary files that the workflows read."""

import contextlib
import itertools
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from geoshard import _native, _tables
from geoshard._errors import Error, OptionError, warn
from geoshard._options import Path, located
from geoshard._values import Record

Source: TypeAlias = Path | _tables.Table | Iterable[Path] | Iterable[_tables.Table] | Iterable[Record]

# GeoJSON, WKT, or hexadecimal WKB.
_TEXT_OF_A_RECORD = re.compile(
    r"\W*\{|\s*(SRID=\d+;|(MULTI)?(POINT|LINESTRING|POLYGON|GEOMETRYCOLLECTION)[ZM ]*(\(|EMPTY)|0[01][0-9A-F]{16,}$)",
    re.IGNORECASE,
)


class Files:
    """Names each file in a way that reads well in a message."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.count = 0

    def new(self, name: str) -> str:
        self.count += 1
        return os.path.join(self.folder, name if self.count == 1 else f"{self.count}-{name}")

    def without_folder(self, text: str) -> str:
        """The folder is gone by the time that anyone reads a message."""
        return text.replace(self.folder + os.sep, "")

    def of_text(self, name: str, text: str) -> str:
        path = self.new(name)
        with open(path, "w", encoding="utf-8") as file:
            file.write(text)
        return path

    def of_records(self, records: Iterable[Record]) -> str:
        """They are not checked here, so that they are counted and kept as a file's are."""
        path = self.new("records.geojsonl")
        with open(path, "wb") as file:
            file.writelines(_native.geojson(record) + b"\n" for record in records)
        return path

    def one(self, source: Any) -> str:
        paths = self.of(source)
        if len(paths) > 1:
            raise OptionError(f"give one input, not {len(paths)}")
        return paths[0]

    def of(self, source: Any) -> list[str]:
        if isinstance(source, str | os.PathLike):
            return [located(source)]
        if _tables.is_table(source):
            path = self.new("table.parquet")
            _tables.save(source, path)
            return [path]
        if isinstance(source, Mapping | bytes) or hasattr(source, "__geo_interface__"):
            return [self.of_records([source])]
        if hasattr(type(source), "collect") or not isinstance(source, Iterable):
            raise TypeError(f"an input is a path, an Arrow table, or records: {_tables.what_it_is(source)}")
        items = iter(source)
        head = list(itertools.islice(items, 1))
        every = itertools.chain(head, items)
        if not (head and _is_whole_input(head[0])):
            return [self.of_records(every)]
        if type(head[0]).__name__ == "RecordBatch":
            return self.of(sys.modules["pyarrow"].RecordBatchReader.from_batches(head[0].schema, every))
        return [path for item in every for path in self.of(item)]


def _is_whole_input(item: object) -> bool:
    if isinstance(item, str):
        return not _TEXT_OF_A_RECORD.match(item)
    return isinstance(item, os.PathLike) or _tables.is_table(item)


@contextlib.contextmanager
def files() -> Iterator[Files]:
    with tempfile.TemporaryDirectory(prefix="geoshard-") as folder:
        made = Files(folder)
        try:
            yield made
        except Error as error:
            error.args = tuple(made.without_folder(str(part)) for part in error.args)
            raise


def warn_of_left_out(count: int) -> None:
    if count:
        records = "1 record was" if count == 1 else f"{count} records were"
        warn(f'{records} left out. The logger "geoshard" has the reasons, and rejects=PATH keeps the records')

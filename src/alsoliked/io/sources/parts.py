"""From whatever a user gives as a source to its tables."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from alsoliked.data.origin.provenance import Export
from alsoliked.io.databases.address import Address
from alsoliked.io.sources.detection import open_file
from alsoliked.io.sources.frames import open_object
from alsoliked.io.sources.paths import File, is_file_source, located, written_at
from alsoliked.io.sources.sql import open_database
from alsoliked.io.table import Request, Table


@dataclass(frozen=True)
class Parts:
    """The files and databases of a source, or its one table in memory."""

    name: str
    request: Request
    files: Sequence[File] = ()
    addresses: Sequence[Address] = ()
    catalogues: Sequence[File] = ()
    """Those that lay in a folder or zip beside the files."""
    in_memory: Table | None = None

    @property
    def size(self) -> int:
        """The bytes of the files."""
        return sum(file.path.stat().st_size for file in self.files)

    @property
    def databases(self) -> list[Address]:
        """The SQLite files, and the addresses."""
        return [
            *(Address.of_file(file.path) for file in self.files if file.is_database),
            *self.addresses,
        ]

    @cached_property
    def exports(self) -> list[Export]:
        """The exports among these parts, oldest first."""
        times: dict[str | None, float] = {None: 0.0} if self.in_memory else {}
        for file in self.files:
            times[self._name_of(file)] = max(times.get(self._name_of(file), 0.0), written_at(file.path))
        times |= {self._name_of(address): written_at(address) for address in self.addresses}
        return [Export(times[name], name=name) for name in sorted(times, key=times.__getitem__)]

    def _name_of(self, part: File | Address) -> str:
        """The name of the export that a file or database holds, or that a file is a numbered part of."""
        where, options = export_of(part) if isinstance(part, File) else part, self.request.options
        return " ".join(str(each) for each in (where, options.sheet, options.table, options.query) if each)

    def tables(self) -> Iterator[tuple[Table, float]]:
        """Each table that has any columns, and its share of the whole."""
        if self.in_memory and self.in_memory.columns:
            yield self.in_memory, 1.0
        size, request = self.size, self.request
        places = {export.name: place for place, export in enumerate(self.exports)}
        for file in self.files:
            if (table := open_file(file, request)) and table.columns:
                if len(table.sample):  # later files are most likely of the same kind
                    request = replace(request, sample_rows=50)
                yield replace(table, export=places[self._name_of(file)]), file.path.stat().st_size / size
        for number, address in enumerate(self.addresses):  # whose sizes are unknown
            yield (
                replace(open_database(address, request), export=places[self._name_of(address)]),
                float(not size and not number),
            )


def export_of(file: File) -> Path:
    """What the files of one export share: the folder of numbered parts, or else the file's own path."""
    path = Path(file.path, file.member or "").absolute()
    return path.parent if file.is_part else path


@contextmanager
def opened(source: object, request: Request, name: str = "the data") -> Iterator[Parts]:
    """The parts of a source, which can be read until the block ends.

    Args:
        source: Anything that `read` takes.
        request: What its tables are wanted for.
        name: What messages call it, if it is in memory.
    """
    if not is_file_source(source):
        yield Parts(name, request, in_memory=open_object(source, request, name))
        return
    with located(source) as found:
        first, *more = [file.name for file in found.files] + [each.name for each in found.addresses]
        name = f"{first} and {len(more):,} more file{'s' * (len(more) > 1)}" if more else first
        yield Parts(name, request, found.files, found.addresses, found.catalogues)

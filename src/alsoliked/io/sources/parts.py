"""From whatever a user gives as a source to its tables."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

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
    def _exports(self) -> dict[Hashable, float]:
        """When each export was written, oldest first."""
        times: dict[Hashable, float] = {None: 0.0} if self.in_memory else {}
        for file in self.files:
            times[export_of(file)] = max(times.get(export_of(file), 0.0), written_at(file.path))
        times |= {address: written_at(address) for address in self.addresses}
        return dict(sorted(times.items(), key=lambda export: export[1]))

    @property
    def written_at(self) -> list[float]:
        """When each export among these parts was written, oldest first; 0 for a table in memory."""
        return list(self._exports.values())

    def tables(self) -> Iterator[tuple[Table, float]]:
        """Each table that has any columns, and its share of the whole."""
        if self.in_memory and self.in_memory.columns:
            yield self.in_memory, 1.0
        size, request = self.size, self.request
        places = {export: place for place, export in enumerate(self._exports)}
        for file in self.files:
            if (table := open_file(file, request)) and table.columns:
                if len(table.sample):  # later files are most likely of the same kind
                    request = replace(request, sample_rows=50)
                yield replace(table, export=places[export_of(file)]), file.path.stat().st_size / size
        for number, address in enumerate(self.addresses):  # whose sizes are unknown
            yield (
                replace(open_database(address, request), export=places[address]),
                float(not size and not number),
            )


def export_of(file: File) -> Hashable:
    """What the files of one export share."""
    return Path(file.name).parent if file.is_part else file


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

"""How an input was read: what `inspect` and the one-line notice of every command show."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class ReadReport:
    rows: int = 0
    """Rows offered, before any was dropped or merged."""
    dropped: dict[str, int] = field(default_factory=dict)
    """Counts by reason. Each reason reads on from its count: "135,080" + " rows without a user"."""
    how: dict[str, str] = field(default_factory=dict)
    """Facts about the source, in the order to show them: files, format, the column of each role."""


@dataclass(frozen=True)
class InputMemory:
    """What reading found out, which lets `update` read more in the same way. `Provenance` has the options."""

    n_columns: int = 0
    """The width of the first table."""
    roles: dict[str, str] = field(default_factory=dict)
    """The name of the column in each role. Empty if the table had no header."""
    was_file: bool = False
    """Whether that table was in a file, and not in memory."""
    untimed_files: list[str] = field(default_factory=list)
    """A checksum of each file with untimed implicit rows, since nothing else shows that they are not new."""

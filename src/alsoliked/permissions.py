"""Who may read a file. Whatever holds users' histories is no more readable than what it was made from."""

import os
import stat
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_GROUP_AND_OTHERS = stat.S_IRWXG | stat.S_IRWXO


@dataclass(frozen=True)
class Permissions:
    """The most that a new file may allow to anyone but its owner. The default sets no limit.

    On Windows, where a file takes the access rules of its folder, this has no effect.
    """

    for_group: bool = True
    """Whether the members of `group` may read."""
    for_others: bool = True
    """Whether everybody may read."""
    group: int | None = None

    @classmethod
    def of(cls, *paths: str | os.PathLike[str]) -> "Permissions":
        """The strictest permissions among these files. A file that does not exist sets no limit."""
        allowed = cls()
        for path in paths:
            with suppress(OSError, ValueError):
                allowed &= cls.of_status(Path(path).expanduser().stat())
        return allowed

    @classmethod
    def of_status(cls, status: os.stat_result) -> "Permissions":
        """What the file with this status allows."""
        for_group = bool(status.st_mode & stat.S_IRGRP)
        if for_group and status.st_mode & stat.S_IROTH:
            return cls()
        return cls(for_group, False, status.st_gid if for_group else None)

    def __and__(self, other: "Permissions") -> "Permissions":
        """The permissions that allow only what both allow."""
        if self.for_others or self == other:
            return other
        return self if other.for_others else PRIVATE

    def restrict(self, path: Path) -> None:
        """Take from a file or folder whatever it allows beyond these permissions."""
        status = path.stat()
        if (mode := self._limited(path, stat.S_IMODE(status.st_mode))) != stat.S_IMODE(status.st_mode):
            path.chmod(mode)

    def create(self, path: Path, like: os.stat_result | None = None) -> int:
        """Make a new file that is at no moment more readable than is allowed, and give its descriptor.

        Args:
            path: The file, which must not exist.
            like: The status of another file, such as the one that this will replace. The new file takes its
                owner and permissions as far as it may, and never allows more.
        """
        allowed = self if like is None else self & Permissions.of_status(like)
        is_usual = sys.platform == "win32" or (allowed.for_others and like is None)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
        descriptor = os.open(path, flags, 0o666 if is_usual else 0o600)
        if not is_usual:
            for owner in ((-1, like.st_gid), (like.st_uid, -1)) if like else ():
                with suppress(OSError):  # only root can give a file away
                    os.chown(descriptor, *owner)
            with suppress(OSError):  # some file systems have no permissions
                mode = like.st_mode & 0o777 if like else _usual_mode(path)
                os.fchmod(descriptor, allowed._limited(descriptor, mode))
        return descriptor

    def _limited(self, file: Path | int, mode: int) -> int:
        """Return `mode` without the bits that are not allowed. If a group may read, `file` is given to it."""
        if self.for_others or sys.platform == "win32":
            return mode
        if self.group is not None and mode & stat.S_IRWXG:
            with suppress(OSError):  # only a member of the group can do so
                os.chown(file, -1, self.group)
                return mode & ~stat.S_IRWXO
        return mode & ~_GROUP_AND_OTHERS


UNRESTRICTED = Permissions()
PRIVATE = Permissions(for_group=False, for_others=False)


def _usual_mode(path: Path) -> int:
    """The mode that the umask gives a new file here. Asking for the umask would change it for all threads."""
    probe = path.with_name(f"{path.name}.probe")
    probe.touch(exist_ok=False)
    try:
        return stat.S_IMODE(probe.stat().st_mode)
    finally:
        probe.unlink(missing_ok=True)

"""The address of a database, which is shown and stored without its password. Imports nothing heavy."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlencode

from alsoliked.errors import AlsoLikedError, without_passwords

PASSWORD_VARIABLE = "ALSOLIKED_DB_PASSWORD"
CONNECT_TIMEOUT = 10  # seconds
_SYSTEMS = {
    "postgresql": "postgresql",
    "postgres": "postgresql",
    "mysql": "mysql",
    "mariadb": "mysql",
    "sqlite": "sqlite",
}
# SQLAlchemy's addresses also name a driver, as in postgresql+psycopg://.
_SCHEME = re.compile(rf"\s*({'|'.join(_SYSTEMS)})(?:\+\w+)?://", re.IGNORECASE)
# People paste passwords without escaping them, so a password runs to the last @.
_SERVER = re.compile(
    r"(?:(?P<user>[^:/]*)(?::(?P<password>.*))?@)?"
    r"(?P<host>\[[^\]]*\]|[^:/@=]*)(?::(?P<port>[0-9]{1,5}))?(?:/(?P<database>[^@?=]*))?",
    re.DOTALL,
)
_SETTING = re.compile(r"[\w-]+=")
_SECRET_SETTING = re.compile(r"password|passwd|pwd|secret|scram", re.IGNORECASE)
_NEVER_PASSED_ON = ("sslkeylogfile", "conninfo")  # with either, a model's address could have a file written
_OTHER_TOOLS = re.compile(r"^\s*(?:jdbc|odbc):|(?:^|[\s;])dbname\s*=", re.IGNORECASE)


@dataclass(frozen=True)
class Address:
    """Where a database is, and how to log in to it. `str` gives the address without its password."""

    system: str
    """postgresql, mysql or sqlite."""
    database: str
    """Its name on the server, or the path of a SQLite file."""
    host: str = ""
    port: int | None = None
    user: str = ""
    table: str | None = None
    """From `?table=NAME`, for places where there is no option to name one."""
    settings: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    """The rest of what follows the `?`, for the driver."""
    own_password: str | None = field(default=None, repr=False)
    """The password that was written in the address, if any."""

    @classmethod
    def parse(cls, text: object) -> "Address | None":
        """The address that `text` spells or is, or None if it is not that of a database.

        A connection string in another tool's spelling is an error, so that it is never taken for a path.
        """
        if not isinstance(text, str):
            return text if isinstance(text, Address) else None
        if not (scheme := _SCHEME.match(text)):
            if _is_connection_string(text):
                raise _not_understood("postgresql", "mysql")
            return None
        system = _SYSTEMS[scheme[1].lower()]
        place, *after = re.split(rf"\?(?={_SETTING.pattern})", text[scheme.end() :].strip(), maxsplit=1)
        query = "".join(after)
        pairs = [pair for pair in query.split("&") if pair]
        settings = {name: unquote(value) for name, _, value in (pair.partition("=") for pair in pairs)}
        table, password = settings.pop("table", None), settings.pop("password", None)
        if system == "sqlite":  # sqlite:///relative.db and sqlite:////absolute.db
            return cls(system, place.removeprefix("/"), table=table)
        # A password with a ? or & in it may have been split, and its pieces must not be shown as a host or
        # as a setting.
        is_split = (":" in place and "/" not in place and "@" in query) or not all(map(_SETTING.match, pairs))
        if is_split or not (parts := _SERVER.fullmatch(place)):
            raise _not_understood(system)
        database, host, user = (unquote(parts[name] or "") for name in ("database", "host", "user"))
        port = int(parts["port"]) if parts["port"] else None
        password = unquote(parts["password"]) if parts["password"] else password
        return cls(system, database, host.strip("[]"), port, user, table, settings, password)

    @classmethod
    def of_file(cls, path: str | os.PathLike[str]) -> "Address":
        """The address of a SQLite file."""
        return cls("sqlite", os.fspath(path))

    @property
    def path(self) -> Path | None:
        """The file, if this is SQLite."""
        return Path(os.path.expanduser(self.database)) if self.system == "sqlite" else None  # noqa: PTH111

    @property
    def password(self) -> str | None:
        """The password to log in with: the one in the address, or else the one in the environment."""
        return self.own_password or os.environ.get(PASSWORD_VARIABLE) or None

    @property
    def name(self) -> str:
        """What messages call the database."""
        return self.database if self.system == "sqlite" else str(self).partition("?")[0]

    def for_libpq(self) -> dict[str, Any]:
        """The settings to connect to PostgreSQL with. libpq takes the rest from its variables and files."""
        place = {"host": self.host, "port": self.port, "user": self.user, "dbname": self.database}
        settings: dict[str, Any] = {"connect_timeout": CONNECT_TIMEOUT, "application_name": "alsoliked"}
        settings |= {name: value for name, value in place.items() if value}
        settings |= {name: value for name, value in self.settings.items() if name not in _NEVER_PASSED_ON}
        return settings | {"password": self.password, "client_encoding": "utf8"}

    def reason(self, error: Exception) -> str:
        """The first line of a driver's error, with the password blanked out."""
        text = str(error.args[1] if len(error.args) == 2 else error)  # PyMySQL puts a number first
        text = text.strip().partition("\n")[0].rstrip(".") or "the connection was lost"
        password = self.password
        # Blanking out a word that the message shows anyway would tell everyone that it is the password.
        return text.replace(password, "***") if password and password not in f"{self} password" else text

    def advice(self, reason: str) -> str:
        """What to do when connecting has failed for this `reason`."""
        if "password" in reason:
            return f"check the user, and the password in the address or in {PASSWORD_VARIABLE}"
        return "check the user's rights" if "permission denied for" in reason else "check the address"

    def missing_driver(self) -> AlsoLikedError:
        """The error for when the database's driver cannot be imported."""
        return AlsoLikedError(
            f"{self.name} needs a driver that is not installed; run pip install 'alsoliked[sql]'"
        )

    def __str__(self) -> str:
        settings = {name: value for name, value in self.settings.items() if not _SECRET_SETTING.search(name)}
        query = urlencode(settings | ({"table": self.table} if self.table else {}), quote_via=quote)
        host = f"[{self.host}]" if ":" in self.host else quote(self.host, safe="")
        server = f"{quote(self.user, safe='')}@" * bool(self.user) + host + f":{self.port}" * bool(self.port)
        database = self.database if self.system == "sqlite" else quote(self.database, safe="")
        return f"{self.system}://{server}/{database}" + f"?{query}" * bool(query)


def _is_connection_string(text: str) -> bool:
    """Whether `text` is a connection string of libpq, JDBC, ODBC or the like, and not a file's name."""
    if re.match(r"\s*\w+://", text) or os.path.exists(text):  # noqa: PTH110 - Path's raises for a long name
        return False
    return bool(_OTHER_TOOLS.search(text)) or without_passwords(text) != text


def _not_understood(*systems: str) -> AlsoLikedError:
    forms = " or ".join(f"{system}://USER@HOST:PORT/DATABASE" for system in systems)
    return AlsoLikedError(
        f"cannot understand the database's address; write it as {forms}, "
        f"and put the password in the environment variable {PASSWORD_VARIABLE}"
    )

"""The address of a database, which is shown and stored without its password. Imports nothing heavy."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote, urlencode

from alsoliked.errors import AlsoLikedError

PASSWORD_VARIABLE = "ALSOLIKED_DB_PASSWORD"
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
    r"(?P<host>\[[^\]]*\]|[^:/@]*)(?::(?P<port>[0-9]{1,5}))?(?:/(?P<database>[^@]*))?",
    re.DOTALL,
)


@dataclass(frozen=True)
class Address:
    """Where a database is. `str` gives an address that leads to it again, but for the password."""

    system: str
    """postgresql, mysql or sqlite."""
    database: str
    """Its name on the server, or the path of a SQLite file."""
    host: str = ""
    port: int | None = None
    user: str = ""
    table: str | None = None
    """From `?table=NAME`, for places where there is no option to name one."""
    settings: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The rest of what follows the `?`, for the driver."""
    own_password: str | None = field(default=None, repr=False)

    @classmethod
    def parse(cls, text: object) -> "Address | None":
        """The address that `text` spells, or None if it is not that of a database."""
        if not isinstance(text, str) or not (scheme := _SCHEME.match(text)):
            return None
        system = _SYSTEMS[scheme[1].lower()]
        place, *query = re.split(r"\?(?=\w+=)", text[scheme.end() :].strip(), maxsplit=1)
        pairs = (pair.partition("=") for pair in "".join(query).split("&") if pair)
        settings = {name: unquote(value) for name, _, value in pairs}
        table, password = settings.pop("table", None), settings.pop("password", None)
        if system == "sqlite":  # sqlite:///relative.db and sqlite:////absolute.db
            return cls(system, place.removeprefix("/"), table=table)
        if not (parts := _SERVER.fullmatch(place)) or not all(map(str.isidentifier, settings)):
            raise AlsoLikedError(
                f"cannot understand the database's address; write it as {system}://USER@HOST:PORT/DATABASE, "
                f"and put the password in the environment variable {PASSWORD_VARIABLE}"
            )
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
        """The one in the address, else the one in the environment."""
        return self.own_password or os.environ.get(PASSWORD_VARIABLE) or None

    @property
    def name(self) -> str:
        """What messages call the database."""
        return self.database if self.system == "sqlite" else str(self).partition("?")[0]

    def __str__(self) -> str:
        settings = {name: value for name, value in self.settings.items() if "password" not in name}
        query = urlencode(settings | ({"table": self.table} if self.table else {}), quote_via=quote)
        host = f"[{self.host}]" if ":" in self.host else quote(self.host, safe="")
        server = f"{quote(self.user, safe='')}@" * bool(self.user) + host + f":{self.port}" * bool(self.port)
        database = self.database if self.system == "sqlite" else quote(self.database, safe="")
        return f"{self.system}://{server}/{database}" + f"?{query}" * bool(query)

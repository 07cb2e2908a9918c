"""What a server is started with, checked before anything is loaded."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from alsoliked.errors import AlsoLikedError
from alsoliked.events.stores import Location
from alsoliked.server.models.model_source import MAIN, ModelLocation, ModelSource
from alsoliked.tokens import KEY_VARIABLE

PUBLIC_KEY_VARIABLE = "ALSOLIKED_PUBLIC_KEY"
MAX_WORKERS = 64


@dataclass(frozen=True)
class Settings:
    """The arguments of `serve`, and the keys from the environment."""

    model_path: ModelLocation
    events: Location
    host: str = "127.0.0.1"
    workers: int = 1
    origins: frozenset[str] = frozenset()
    """Sites whose pages may call the public routes, spelt as browsers send them. "*" stands for any."""
    public_rate: float = 20
    public_columns: tuple[str, ...] = ()
    """The columns of the catalogue that the public may see and use, besides the id and the title."""
    models: Mapping[str, ModelLocation] = field(default_factory=dict)
    """The file of each further model, by the name under which placements and arms ask for it."""
    key: str | None = field(default_factory=lambda: _from_environment(KEY_VARIABLE), repr=False)
    public_key: str | None = field(default_factory=lambda: _from_environment(PUBLIC_KEY_VARIABLE), repr=False)

    def __post_init__(self) -> None:
        if not (isinstance(self.workers, int) and 1 <= self.workers <= MAX_WORKERS):
            raise AlsoLikedError(f"--workers must be from 1 to {MAX_WORKERS}, not {self.workers!r}")
        if self.workers > 1 and sys.platform == "win32":
            raise AlsoLikedError(
                "--workers needs Linux or macOS, where processes can inherit one listening socket and one "
                "mapped model; on Windows leave it out, or run the server under WSL"
            )
        if not self.public_rate > 0:
            raise AlsoLikedError(f"--public-rate must be more than 0, not {self.public_rate!r}")
        if self.public_key and self.key in (None, self.public_key):
            raise AlsoLikedError(
                f"anyone can read {PUBLIC_KEY_VARIABLE} in your pages, so the other routes need a key of "
                f"their own; set {KEY_VARIABLE} to a different, long random key"
            )

    @property
    def sources(self) -> list[ModelSource]:
        """Where each served model comes from. The main one is first."""
        return [ModelSource(name, path) for name, path in {MAIN: self.model_path, **self.models}.items()]

    @property
    def has_public(self) -> bool:
        """Whether the server has public callers: holders of the public key, or pages of allowed sites."""
        return bool(self.public_key or self.origins)


def origin_of(url: str) -> str:
    """`url` as a browser spells it in the Origin header: lower case, without a default port or a slash."""
    if url == "*":
        return url
    try:
        parts = urlsplit(url.strip())
        default_port = {"http": 80, "https": 443}[parts.scheme]
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
        if not host or "*" in host or "," in host or parts.path.strip("/") or parts.query or parts.username:
            raise ValueError(url)
    except (KeyError, ValueError):
        raise AlsoLikedError(
            f"--allow-origin takes one site without a path, such as https://shop.example, not {url!r}; "
            "repeat the option for each site"
        ) from None
    host = f"[{host}]" if ":" in host else host
    return f"{parts.scheme}://{host}" + ("" if port in (None, default_port) else f":{port}")


def _from_environment(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None

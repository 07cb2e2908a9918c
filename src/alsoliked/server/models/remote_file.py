"""A file in an object store or on a web server, and a download of it that is kept up to date."""

import base64
import os
import re
import tempfile
import threading
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from alsoliked.errors import AlsoLikedError

if TYPE_CHECKING:
    from obstore import GetOptions
    from obstore.store import ClientConfig, ObjectStore, RetryConfig

CHECK_SECONDS = 1.5
_BUCKETS, _WEB = ("s3", "gs", "az"), ("https", "http")
# A download may be long, as long as it does not stall.
_TIMEOUTS: "ClientConfig" = {"connect_timeout": "5s", "read_timeout": "10s", "timeout": "1h"}
_RETRIES: "RetryConfig" = {"max_retries": 2, "retry_timeout": timedelta(seconds=5)}


class RemoteFile:
    """The file at a URL. As text it is that URL without a login or a query, since either may be a secret.

    Only `watched` and its thread wait for the store. The rest answers from the latest download, which is
    a file without a name in the temporary folder.
    """

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            _ = parts.port  # a password with a slash in it is taken for a port, which raises
        except ValueError:
            raise AlsoLikedError(
                "a model's URL has a bad host or port; percent-encode any password in it"
            ) from None
        self._parts, self._host = parts, parts.netloc.rpartition("@")[2]
        self.name = parts.path.rpartition("/")[2]
        if parts.scheme not in _BUCKETS + _WEB or not (self._host and self.name):
            raise AlsoLikedError(
                f"cannot serve {self}; a model's URL starts with s3://, gs://, az:// or https://, and names "
                "a bucket or host and a file, as in s3://models/shop.model"
            )
        if parts.scheme in _BUCKETS and (parts.query or parts.fragment or "@" in parts.netloc):
            raise AlsoLikedError(
                f"the URL of {self} cannot hold a login, a ? or a #; the store's credentials and settings "
                "come from its usual environment variables"
            )
        self.version: Hashable = None
        """What tells the latest download from the others."""
        self.modified_at: float | None = None
        """When the latest download was put in the store, if the store says so."""
        self.outage: str | None = None
        """Why the last check of the store failed, if it did."""
        self._unless_unchanged: GetOptions = {}
        self._download: IO[bytes] | None = None
        self._replacing = threading.Lock()

    def __str__(self) -> str:
        return f"{self._parts.scheme}://{self._host}{self._parts.path}"

    def __reduce__(self) -> tuple[Any, ...]:
        """Workers are told only the name and the date. They get the contents from their supervisor."""
        return RemoteFile, (str(self),), {"modified_at": self.modified_at}

    def open(self) -> IO[bytes]:
        """The latest download, which the caller closes. It stays whole when a newer one arrives."""
        with self._replacing:
            assert self._download, "the file is not being watched"
            file = os.fdopen(os.dup(self._download.fileno()), "rb")
        file.seek(0)
        return file

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Download the file, or raise an error. A thread then downloads each new version during the block."""
        store, stop = self._store(), threading.Event()

        def watch() -> None:
            while not stop.wait(CHECK_SECONDS):
                try:
                    self._refresh(store)
                    self.outage = None
                except AlsoLikedError as error:
                    self.outage = str(error)
            self._keep(None)

        self._refresh(store)
        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def _store(self) -> "ObjectStore":
        """The bucket that holds the file or, for a web address, the file itself."""
        try:
            from obstore.store import HTTPStore, from_url
        except ImportError:
            raise AlsoLikedError(
                f"serving {self} needs obstore, which is not installed; run pip install 'alsoliked[cloud]'"
            ) from None
        parts = self._parts
        if parts.scheme == "s3":
            _check_aws_variables()
        # A cloud's own endpoints use TLS, so a bucket is read without it only where the user has said so.
        client: ClientConfig = {**_TIMEOUTS, "allow_http": parts.scheme != "https"}
        if parts.username:
            login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            client["default_headers"] = {
                "Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"
            }
        try:
            if parts.scheme in _BUCKETS:
                return from_url(
                    f"{parts.scheme}://{self._host}", client_options=client, retry_config=_RETRIES
                )
            url = parts._replace(netloc=self._host).geturl()
            return HTTPStore.from_url(url, client_options=client, retry_config=_RETRIES)
        except Exception:  # its message may quote a credential
            raise AlsoLikedError(
                f"cannot set up a connection for {self}; check the URL, and the store's credentials and "
                "settings in the environment"
            ) from None

    def _refresh(self, store: "ObjectStore") -> None:
        """Download the file, unless the latest download is still what the store holds."""
        from obstore.exceptions import NotModifiedError

        try:
            self._download_from(store)
        except NotModifiedError:
            pass
        except Exception as error:
            raise AlsoLikedError(f"cannot download {self}: {_explained(error)}") from None

    def _download_from(self, store: "ObjectStore") -> None:
        # A conditional GET, since a signed URL that allows GET does not allow HEAD.
        key = self._parts.path.lstrip("/") if self._parts.scheme in _BUCKETS else ""
        answer = store.get(key, options=self._unless_unchanged)
        etag, modified = answer.meta["e_tag"], answer.meta["last_modified"]
        if (version := etag or (modified, answer.meta["size"])) == self.version:
            return
        with ExitStack() as unless_whole:
            download = unless_whole.enter_context(tempfile.TemporaryFile())
            for chunk in answer.stream(min_chunk_size=1 << 20):
                download.write(chunk)
            download.flush()
            unless_whole.pop_all()
        self._keep(download)
        self.modified_at, self.version = modified.timestamp() or None, version
        self._unless_unchanged = {"if_none_match": etag} if etag else {}

    def _keep(self, download: IO[bytes] | None) -> None:
        with self._replacing:
            if self._download:
                self._download.close()
            self._download = download


def _check_aws_variables() -> None:
    """Refuse the slips that make obstore panic, where it would otherwise raise an error."""
    for name, value in os.environ.items():
        if re.fullmatch("AWS_ENDPOINT(_URL(_S3)?)?", name) and not re.fullmatch(r"https?://\S+", value):
            raise AlsoLikedError(f"{name} must be an address such as https://store.example:9000, or be unset")
        if re.fullmatch("AWS_(ACCESS_KEY_ID|SESSION_TOKEN|(DEFAULT_)?REGION)", name) and re.search(
            r"\s", value
        ):
            raise AlsoLikedError(f"{name} holds a space or a line break; take that out")


def _explained(error: Exception) -> str:
    """Why a download failed, and what to do. obstore's own message is not used: it quotes the whole URL."""
    if isinstance(error, OSError) and error.strerror:
        return (
            f"{error.strerror} in {tempfile.gettempdir()}; make room there, or set TMPDIR to another folder"
        )
    if "InvalidCertificate" in str(error):
        return "the store's certificate is not trusted; renew it, or name its issuer's in SSL_CERT_FILE"
    status = re.search(r"status code: (\d{3})", str(error))
    match status and status[1]:
        case "404":
            return "there is no such file; check the URL, or upload the model"
        case "401" | "403":
            return "the store refused access; check the credentials, and that the file is there"
        case None:
            return (
                "no usable answer came from the store; check that it is up, its address and the credentials"
            )
        case code:
            return f"the store answered with the status {code}; check that it is up, its address and region"

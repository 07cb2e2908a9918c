"""Bounds on the connections, time and memory that clients can hold, which uvicorn does not set itself.

When a bound is reached, the client that has kept the server waiting longest makes room. A request that has
arrived whole is never dropped here; the dispatcher's queues bound those.
"""

import asyncio
import sys
import time
from http import HTTPStatus
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

from alsoliked.server import limits
from alsoliked.server.replies import HttpError, busy

_RESERVED_FILES = 96  # for the database, the model, and connections that are being accepted or closed
_MAX_PIPELINED = 1 << 20  # bytes sent ahead, while an earlier request is being answered
_LINGER_SECONDS = 5  # for a refused client to finish sending, and so to read why


class OpenConnections:
    """The connections of one worker."""

    def __init__(self) -> None:
        self._all: set[Connection] = set()
        self._large: set[Connection] = set()
        self._most = limits.MAX_CONNECTIONS
        if sys.platform != "win32":
            import resource

            if (files := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) > 0:
                self._most = max(16, min(self._most, files - _RESERVED_FILES))

    def add(self, connection: "Connection") -> None:
        """Admit `connection`. Where there is no room, close the one that has been idle or stalled longest."""
        self._all.add(connection)
        if len(self._all) > self._most:
            min((each for each in self._all if not each.is_being_answered), key=_waiting_since).abort()

    def remove(self, connection: "Connection") -> None:
        self._all.discard(connection)
        self._large.discard(connection)

    def note_buffers(self, connection: "Connection") -> None:
        """Call it when the buffers of `connection` grow. It refuses the oldest large requests, if need be."""
        if connection.buffered <= limits.SMALL_REQUEST:
            return
        self._large = {each for each in (connection, *self._large) if each.buffered > limits.SMALL_REQUEST}
        waiting = sorted((each for each in self._large if not each.is_being_answered), key=_waiting_since)
        excess = sum(each.buffered for each in waiting) - limits.MAX_BUFFERED
        for each in waiting:
            if excess <= 0:
                break
            excess -= each.buffered
            each.refuse(busy("too many large requests are arriving at once"))

    def close_overdue(self) -> None:
        """Close the connections whose clients have taken too long. To be called about once a second."""
        now = time.monotonic()
        for each in [each for each in self._all if each.is_overdue(now)]:
            if each.received:
                each.refuse(HttpError(408, f"the request took over {limits.REQUEST_SECONDS} s to arrive"))
            else:
                each.abort()


class Connection(H11Protocol):
    """uvicorn's HTTP/1.1 connection, keeping account of how long and with how many bytes it waits."""

    def __init__(self, others: OpenConnections, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._open_connections, self._is_refused = others, False
        self.received = 0
        """Bytes of the present request that are held."""
        self._start_deadline(limits.IDLE_SECONDS)

    @property
    def is_being_answered(self) -> bool:
        """Whether the client is waiting for the server, and not the server for the client."""
        cycle = self.cycle
        return bool(cycle) and not (cycle.more_body or cycle.response_complete or self.flow.write_paused)

    @property
    def buffered(self) -> int:
        return self.received + self.transport.get_write_buffer_size()

    def is_overdue(self, now: float) -> bool:
        """Whether, at the monotonic time `now`, the client has kept the server waiting too long."""
        return now > self._client_deadline and not self.is_being_answered

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._open_connections.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._open_connections.remove(self)
        super().connection_lost(exc)
        self._unset_keepalive_if_required()
        self._drop_buffers()

    def data_received(self, data: bytes) -> None:
        if self._is_refused:
            return
        if self.is_being_answered and len(self.conn.trailing_data[0]) > _MAX_PIPELINED:
            self.abort()
            return
        if self.conn.our_state is not h11.DONE:  # else it is the rest of a refused body, which is discarded
            if not self.received:
                self._start_deadline(limits.REQUEST_SECONDS)
            self.received += len(data)
        super().data_received(data)
        self._open_connections.note_buffers(self)

    def on_response_complete(self) -> None:
        self.received = len(self.conn.trailing_data[0])
        self._start_deadline(limits.IDLE_SECONDS)
        super().on_response_complete()
        self._open_connections.note_buffers(self)

    def send_400_response(self, msg: str) -> None:
        if len(self.conn.trailing_data[0]) > limits.MAX_HEAD:
            self.refuse(HttpError(414, f"the headers are too long, or {limits.QUERY_TOO_LONG}"))
        else:
            self.refuse(HttpError(400, "this is not valid HTTP/1.1; an address here begins with http://"))

    def refuse(self, error: HttpError) -> None:
        """Answer the request that is arriving with `error`, free its memory, and ignore what follows."""
        if self.conn.our_state not in (h11.IDLE, h11.SEND_RESPONSE) or self.transport.get_write_buffer_size():
            self.abort()
            return
        body, status, media_type, more, _ = error.reply
        headers = [(b"content-type", media_type), (b"content-length", b"%d" % len(body)), *more]
        lines = [b"HTTP/1.1 %d %s" % (status, HTTPStatus(status).phrase.encode()), *map(b": ".join, headers)]
        try:
            self.transport.write(b"\r\n".join([*lines, b"connection: close", b"", body]))
            self.transport.write_eof()
        except OSError:  # the client has left
            self.abort()
            return
        self._is_refused = True
        self._drop_buffers()
        self._start_deadline(_LINGER_SECONDS)
        self.flow.resume_reading()

    def abort(self) -> None:
        """Close at once, without sending what is buffered."""
        self._open_connections.remove(self)
        self.transport.abort()

    def _start_deadline(self, seconds: float) -> None:
        """Start waiting for the client, who has `seconds` before the connection is overdue."""
        self.waiting_since = time.monotonic()
        self._client_deadline = self.waiting_since + seconds

    def _drop_buffers(self) -> None:
        """Free the memory of the present request, and tell the application that its client has left."""
        if self.cycle:
            self.cycle.disconnected = True
            self.cycle.message_event.set()
        self.cycle = None  # type: ignore[assignment]
        self.conn, self.received = h11.Connection(h11.SERVER), 0


def _waiting_since(connection: Connection) -> float:
    return connection.waiting_since

"""A limit on the rate of requests from each address, in a fixed amount of memory that workers can share."""

import ipaddress
import time
import zlib

TABLE_BYTES = 8 << 16
_BURST_SECONDS = 3


class RateLimit:
    """A rate limit for each client address, by the generic cell rate algorithm (GCRA).

    Each address has one number, a time. Every request moves it on by 1 / `per_second`, and a request is
    refused while that time is more than a few seconds in the future.

    Addresses are hashed into a table, so now and then two share an allowance. Workers update the table
    without a lock, which at worst lets an extra request through.
    """

    def __init__(self, per_second: float, table: memoryview) -> None:
        """Allow `per_second` requests on average. `table` is shared memory of `TABLE_BYTES` bytes."""
        self.per_second = per_second
        self._paid_until = table.cast("d")

    def seconds_to_wait(self, address: str, requests: int = 1, *, counted: int = 0) -> float:
        """Count `requests` from `address` and give 0, or give the time until they would be allowed.

        Some of them may have been `counted` by an earlier call.
        """
        slot, now = zlib.crc32(_network_of(address)) % len(self._paid_until), time.monotonic()
        paid_until = max(self._paid_until[slot] - counted / self.per_second, now)
        if (wait := paid_until - now - _BURST_SECONDS) > 0:
            return wait
        self._paid_until[slot] = paid_until + requests / self.per_second
        return 0


def _network_of(address: str) -> bytes:
    """The bytes that identify a client: its IPv4 address, or its IPv6 /64, since one subscriber has that."""
    try:
        parsed = ipaddress.IPv6Address(address) if ":" in address else None
    except ValueError:
        parsed = None
    if parsed is None:
        return address.encode(errors="replace")
    return str(parsed.ipv4_mapped).encode() if parsed.ipv4_mapped else parsed.packed[:8]

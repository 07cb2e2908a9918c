"""A file's bytes as blocks of whole lines in UTF-8."""

import codecs
import re
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from alsoliked.errors import AlsoLikedError
from alsoliked.io.limits import MAX_LINE, check_unpacked
from alsoliked.io.sources.paths import File

BLOCK = 8 << 20
HEAD = 1 << 16
# Unicode and the usual Windows code pages. With every encoding to choose from, short texts in these are
# taken for rarer ones.
_ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("gb18030", "big5hkscs", "cp932", "cp949"),
]
_CONTROL_CODES = bytes([*range(9), *range(14, 32)])


@dataclass(frozen=True)
class Block:
    """A piece of a text file, in UTF-8."""

    data: bytes
    """Whole lines, each ended by LF or CRLF."""
    line: int
    """The line number of the block's first line, from 1."""
    n_lines: int
    done: float
    """The fraction of the file that has been read by the end of this block."""


class Text:
    """Reads a text file in blocks, and converts them to UTF-8.

    `encoding` is used if it is given, and is otherwise detected. `legacy_encoding` overrides the detected one
    only if the file turns out not to be Unicode.
    """

    def __init__(self, file: File, encoding: str | None = None, legacy_encoding: str | None = None) -> None:
        self.file = file
        self.encoding = encoding
        """The encoding that was given or detected. None for as long as only ASCII has been seen."""
        self._legacy = None if (legacy_encoding or "").startswith("utf") else legacy_encoding

    def blocks(self, size: int | None = None, longest_line: float = MAX_LINE) -> Generator[Block]:
        """The text in blocks of about `size` bytes. A line of over `longest_line` bytes is an error."""
        line, unpacked, rest = 1, 0, b""
        decoder: codecs.IncrementalDecoder | None = None
        with self.file.open() as stream:
            while True:
                raw = stream.read_lines(max(size or BLOCK, len(rest)))
                if decoder is None and (encoding := self._encoding_of(raw, is_first=not unpacked)):
                    decoder = codecs.getincrementaldecoder(encoding)()
                unpacked += len(raw)
                if stream.packed and unpacked >= BLOCK:
                    check_unpacked(unpacked / stream.done(), self.file.name)
                data = self._decoded(decoder, raw, line) if decoder else raw
                # A CR at the very end may be half of a CRLF.
                end = (data.rfind(b"\n") + 1) or (data.rfind(b"\r", 0, -1) + 1)
                if not end:
                    data, rest = b"", rest + data
                elif rest or end < len(data):
                    data, rest = b"".join((rest, memoryview(data)[:end])), data[end:]
                if not raw and (rest := rest.rstrip(b"\x1a")):  # the end-of-file mark of DOS
                    data += rest + b"\n"
                if len(rest) > longest_line:
                    raise AlsoLikedError(
                        f"{self.file.name}, line {line:,}: longer than the limit of {MAX_LINE >> 20} MB; "
                        "check that this is a table with a row per line"
                    )
                if data:
                    data, n_lines = _tidied(data)
                    yield Block(data, line, n_lines, stream.done())
                    line += n_lines
                if not raw:
                    return

    def _encoding_of(self, raw: bytes, is_first: bool) -> str | None:
        """The file's encoding, detected from the bytes `raw` if need be. None while all is ASCII."""
        is_wide = is_first and (b"\0" in raw[:2] or raw[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        if self.encoding or (raw.isascii() and not is_wide):
            return self.encoding
        import chardet

        sample = raw
        if not is_wide:
            # Only these lines say anything about the encoding.
            lines = (line for line in raw.splitlines(keepends=True) if not line.isascii())
            sample = b"".join(lines).translate(None, _CONTROL_CODES)
        found = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
        if found is None:
            raise AlsoLikedError(
                f"{self.file.name} is not text, Parquet or xlsx; save it as CSV, or give its --encoding"
            )
        self.encoding = found if found.startswith("utf") else self._legacy or found
        return self.encoding

    def _decoded(self, decoder: codecs.IncrementalDecoder, raw: bytes, line: int) -> bytes:
        try:
            return decoder.decode(raw, final=not raw).replace("\ufeff", "").encode()
        except UnicodeError as error:
            line += raw.count(b"\n", 0, getattr(error, "start", 0))
            raise AlsoLikedError(
                f"{self.file.name}, line {line:,}: not {self.encoding} text; "
                "give the file's encoding, such as --encoding=latin-1"
            ) from None


def _tidied(data: bytes) -> tuple[bytes, int]:
    """Remove NUL padding and code fences, and turn lone CRs into LFs. Also returns the number of lines."""
    if b"\0" in data:
        data = data.replace(b"\0", b"")
    if b"`" in data:  # a table pasted from Markdown
        data = re.sub(rb"(?m)^```\w*(?=\r?$)", b"", data)
    codes = np.frombuffer(data, np.uint8)
    if b"\r" in data and (data.endswith(b"\r") or ((codes[:-1] == 13) & (codes[1:] != 10)).any()):
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        codes = np.frombuffer(data, np.uint8)
    starts = range(0, len(codes), 4 * HEAD)  # slices stay within the cache
    return data, sum(int(np.count_nonzero(codes[at : at + 4 * HEAD] == 10)) for at in starts)

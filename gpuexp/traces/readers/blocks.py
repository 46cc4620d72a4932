"""Reads a file, gzipped or not, as blocks of UTF-8, and sets the size limits for traces."""

import codecs
import gzip
import zlib
from collections import deque
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from gpuexp.errors import ConfigError
from gpuexp.support.units import format_bytes, without_trailing_zeros

MAX_UNPACKED_BYTES = 4 * 2**30
MAX_NESTING = 64
# The limit for one JSON event, one line of text, or all the JSON outside the events.
MAX_PIECE_BYTES = 32 * 2**20
_BLOCK_BYTES = 2**20
_GZIP_MAGIC = b"\x1f\x8b"
# Real traces compress about 15 to 1.
_SUSPICIOUS_RATIO = 100


def read_blocks(path: Path, max_bytes: int) -> Iterator[bytes]:
    blocks = _unpacked(path, max_bytes)
    first = next(blocks, b"")
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as PowerShell's `>` writes
        texts = codecs.iterdecode(chain([first], blocks), "utf-16", errors="replace")
        yield from map(str.encode, texts)
    else:
        yield first.removeprefix(codecs.BOM_UTF8)
        yield from blocks


def _check_size(size_bytes: int, max_bytes: int) -> None:
    if size_bytes > max_bytes:
        limit = without_trailing_zeros(format_bytes(max_bytes))
        raise ConfigError(
            f"its content is larger than the limit of {limit}. Record a shorter window, or "
            "raise --max-gib."
        )


def _unpacked(path: Path, max_bytes: int, checks_ahead: bool = True) -> Iterator[bytes]:
    _check_size(path.stat().st_size, max_bytes)
    with path.open("rb") as file:
        content = gzip.GzipFile(fileobj=file) if file.peek().startswith(_GZIP_MAGIC) else file
        try:
            while block := content.read(_BLOCK_BYTES):
                _check_size(content.tell(), max_bytes)
                # Decompressing without parsing shows much sooner whether it is over the limit.
                if checks_ahead and content.tell() > _SUSPICIOUS_RATIO * file.tell():
                    checks_ahead = False
                    deque(_unpacked(path, max_bytes, checks_ahead=False), maxlen=0)
                yield block
        except EOFError as error:
            raise ConfigError("the gzip file is truncated. Copy or record it again.") from error
        except (gzip.BadGzipFile, zlib.error) as error:
            raise ConfigError(f"the gzip file is damaged ({error}). Copy it again.") from error

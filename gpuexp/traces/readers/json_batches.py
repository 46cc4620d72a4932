"""Splits a Chrome trace into batches of whole events, so memory does not grow with the file."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

import msgspec
import numpy as np
from numpy.typing import NDArray

from gpuexp.errors import ConfigError
from gpuexp.traces.events import ForeignFileError
from gpuexp.traces.readers.blocks import MAX_NESTING, MAX_PIECE_BYTES
from gpuexp.traces.readers.pytorch_schema import Document

_Integers = NDArray[np.signedinteger]
_DECODER = msgspec.json.Decoder(Document, strict=False)
_BARE_LIST = re.compile(rb"\s*\[")
_EVENTS_KEY = re.compile(rb'"traceEvents"\s*:\s*\[')
# Releases of torch's profiler have written `inf`, `nan` or nothing at all for a value.
_STRING_OR_BAD_VALUE = re.compile(
    rb'("(?:[^"\\]|\\.)*+")|(?<=:)\s*+(?:-?(?:infinity|inf|nan)\b|(?=[,}]))', re.IGNORECASE
)
_CONTROLS_TO_SPACES = bytes.maketrans(bytes(range(32)), b" " * 32)
_TRUNCATED = "the JSON ends early, so the file is truncated. Copy or record it again."


class BrokenJsonError(ConfigError):
    """The text is not valid JSON. The cause may be an unescaped quote, which can be repaired."""


def read_batches(blocks: Iterable[bytes]) -> Iterator[Document]:
    """Yields a document for each batch of events, and last one with all that is around them."""
    text, left_bytes = b"", 0
    for block in chain(blocks, [None]):
        text += block or b""
        # Each search covers all the text, so waiting until it has doubled keeps the time linear.
        if block is not None and len(text) <= min(2 * left_bytes, MAX_PIECE_BYTES):
            continue
        offsets, depths = _brackets(text)
        if events := _whole_events(text, offsets, depths):
            yield _decode(b'{"traceEvents":[%b]}' % text[events].strip(b", \t\r\n"))
            text = text[: events.start] + text[events.stop :]
        if (left_bytes := len(text)) > MAX_PIECE_BYTES:
            raise BrokenJsonError(
                f"it has over {MAX_PIECE_BYTES >> 20} MiB of JSON in one event or outside its "
                "events, which is the limit. Is it a PyTorch profiler trace?"
            )
    if depths.all():  # the first bracket was never closed
        raise BrokenJsonError(_TRUNCATED)
    if not events:
        raise ForeignFileError(
            "it is JSON without 'traceEvents', so not a PyTorch profiler trace. Save one with "
            "export_chrome_trace()."
        )
    yield Document() if _BARE_LIST.match(text) else _decode(text)


def _whole_events(text: bytes, offsets: _Integers, depths: _Integers) -> slice | None:
    """The part of the text that holds whole events. None if their list has not begun."""
    keys = (key for key in _EVENTS_KEY.finditer(text) if key.end() - 1 in offsets[depths == 2])
    if not (opening := _BARE_LIST.match(text) or next(keys, None)):
        return None
    first = np.searchsorted(offsets, opening.end())
    list_depth, offsets, depths = depths[first - 1], offsets[first:], depths[first:]
    if (list_ends := offsets[depths < list_depth]).size:
        return slice(opening.end(), list_ends[0])
    event_ends = offsets[depths == list_depth] + 1
    return slice(opening.end(), event_ends.max(initial=opening.end()))


def _brackets(text: bytes) -> tuple[_Integers, _Integers]:
    """Returns the offset of each bracket outside a string, and the nesting depth after it."""
    if b"\\" in text:
        text = text.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")
    codes = np.frombuffer(text, np.uint8)
    folded = codes | 0x20  # turns [ and ] into { and }
    offsets = np.flatnonzero((codes == ord('"')) | (folded == ord("{")) | (folded == ord("}")))
    quotes = codes[offsets] == ord('"')
    offsets = offsets[~(quotes | np.logical_xor.accumulate(quotes))]
    steps = np.where(folded[offsets] == ord("{"), np.int8(1), np.int8(-1))
    depths = np.cumsum(steps, dtype=np.int32)
    if depths.max(initial=0) > MAX_NESTING:
        raise BrokenJsonError(
            f"its JSON is nested deeper than the limit of {MAX_NESTING} levels. Is it a PyTorch "
            "profiler trace?"
        )
    return offsets, depths


def _decode(text: bytes) -> Document:
    """Decodes JSON. On failure, replaces the invalid values of torch's profiler and retries."""
    try:
        try:
            return _DECODER.decode(text)
        except (msgspec.DecodeError, UnicodeDecodeError):
            text = text.decode(errors="replace").encode().translate(_CONTROLS_TO_SPACES)
            return _DECODER.decode(_STRING_OR_BAD_VALUE.sub(lambda m: m[1] or b"null", text))
    except msgspec.DecodeError as error:
        # msgspec's positions are relative to the batch, and would mislead.
        cause = re.sub(r" \(byte \d+\)|\$\.traceEvents\[\d+\]\.?", "", str(error))
        raise BrokenJsonError(
            f"it is damaged, or not a PyTorch profiler trace ({cause}). Record it again."
        ) from error

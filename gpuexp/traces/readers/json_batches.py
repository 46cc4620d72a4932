"""Splits a Chrome trace into batches of whole events, so memory does not grow with the file."""

import re
from collections.abc import Iterable, Iterator
from typing import TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from gpuexp.errors import ConfigError
from gpuexp.traces.events import ForeignFileError
from gpuexp.traces.readers.blocks import MAX_NESTING, MAX_PIECE_BYTES

_T = TypeVar("_T")
_EVENTS_KEY = re.compile(rb'"traceEvents"\s*:\s*\[')
# Releases of torch's profiler have written `inf`, `nan` or nothing at all for a value.
_STRING_OR_BAD_VALUE = re.compile(
    rb'("(?:[^"\\]|\\.)*+")|(?<=:)\s*+(?:-?(?:infinity|inf|nan)\b|(?=[,}]))', re.IGNORECASE
)
_CONTROLS_TO_SPACES = bytes.maketrans(bytes(range(32)), b" " * 32)
_TRUNCATED = "the JSON ends early, so the file is truncated. Copy or record it again."


class BrokenJsonError(ConfigError):
    """The text is not valid JSON. The cause may be an unescaped quote, which can be repaired."""


class EventBatches:
    """Yields JSON arrays of events. Afterwards, `metadata` is the document without its events."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks = iter(blocks)
        self._pending = b""
        self.metadata = b""

    def __iter__(self) -> Iterator[bytes]:
        head, depth = self._read_head()
        yield from self._read_events(depth)
        while self._read_more():
            pass
        _, depths = _brackets(self._pending, depth)
        if depths[-1] > 0:
            raise BrokenJsonError(_TRUNCATED)
        self.metadata = head + self._pending if depth > 1 else b"{}"

    def _read_more(self) -> bool:
        if len(self._pending) > MAX_PIECE_BYTES:
            raise BrokenJsonError(
                f"it has over {MAX_PIECE_BYTES >> 20} MiB of JSON in one event or outside its "
                "events, which is the limit. Is it a PyTorch profiler trace?"
            )
        # The caller rescans all pending text, so doubling it keeps the total time linear.
        target_bytes, before_bytes = 2 * len(self._pending), len(self._pending)
        for block in self._blocks:
            self._pending += block
            if len(self._pending) > min(target_bytes, MAX_PIECE_BYTES):
                break
        return len(self._pending) > before_bytes

    def _read_head(self) -> tuple[bytes, int]:
        """Returns the text up to the bracket that opens the events, and the depth inside it."""
        unclosed = False
        while self._read_more():
            offsets, depths = _brackets(self._pending, 0)
            if self._pending.lstrip().startswith(b"["):
                return self._take(offsets[0] + 1), 1
            for key in _EVENTS_KEY.finditer(self._pending):
                if key.end() - 1 in offsets[depths == 2]:
                    return self._take(key.end()), 2
            unclosed = bool(depths.all())
        if unclosed:
            raise BrokenJsonError(_TRUNCATED)
        raise ForeignFileError(
            "it is JSON without 'traceEvents', so not a PyTorch profiler trace. Save one with "
            "export_chrome_trace()."
        )

    def _read_events(self, depth: int) -> Iterator[bytes]:
        while True:
            offsets, depths = _brackets(self._pending, depth)
            closing = offsets[depths < depth]
            event_ends = offsets[depths == depth] + 1
            if closing.size or event_ends.size:
                events = self._take(closing[0] if closing.size else event_ends[-1])
                yield b"[%b]" % events.strip(b", \t\r\n")
            if closing.size:
                return
            if not self._read_more():
                raise BrokenJsonError(_TRUNCATED)

    def _take(self, count: int) -> bytes:
        taken, self._pending = self._pending[:count], self._pending[count:]
        return taken


def _brackets(text: bytes, depth: int) -> tuple[NDArray[np.intp], NDArray[np.int32]]:
    """Returns the offset of each bracket outside a string, and the nesting depth after it."""
    if b"\\" in text:
        text = text.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")
    codes = np.frombuffer(text, np.uint8)
    folded = codes | 0x20  # turns [ and ] into { and }
    offsets = np.flatnonzero((codes == ord('"')) | (folded == ord("{")) | (folded == ord("}")))
    quotes = codes[offsets] == ord('"')
    offsets = offsets[~(quotes | np.logical_xor.accumulate(quotes))]
    steps = np.where(folded[offsets] == ord("{"), np.int8(1), np.int8(-1))
    depths = depth + np.cumsum(steps, dtype=np.int32)
    if depths.max(initial=0) > MAX_NESTING:
        raise BrokenJsonError(
            f"its JSON is nested deeper than the limit of {MAX_NESTING} levels. Is it a PyTorch "
            "profiler trace?"
        )
    return offsets, depths


def decode(decoder: msgspec.json.Decoder[_T], text: bytes) -> _T:
    """Decodes JSON. On failure, replaces the invalid values of torch's profiler and retries."""
    try:
        try:
            return decoder.decode(text)
        except (msgspec.DecodeError, UnicodeDecodeError):
            text = text.decode(errors="replace").encode().translate(_CONTROLS_TO_SPACES)
            return decoder.decode(_STRING_OR_BAD_VALUE.sub(lambda m: m[1] or b"null", text))
    except msgspec.DecodeError as error:
        # msgspec's positions are relative to the batch, and would mislead.
        cause = re.sub(r" \(byte \d+\)|\$\[\d+\]\.?", "", str(error))
        raise BrokenJsonError(
            f"it is damaged, or not a PyTorch profiler trace ({cause}). Record it again."
        ) from error

"""Repairs the invalid JSON that torch's profiler writes.

The profiler does not escape quotes in labels, paths, arguments and metadata, nor, in some releases,
backslashes and control characters. A value can be `inf`, `nan` or missing, and there can be
trailing commas. Any other error is left as it is, so a damaged file is still refused.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import msgspec

from gpuexp.traces.readers.blocks import MAX_NESTING, MAX_PIECE_BYTES

_PHASE = rb'"ph"\s*:\s*"\w"'
_PLAIN_MEMBER = rb'"\w+"\s*:\s*(?:"[^"]*+"|[-\d.]++)\s*,\s*'
# An event's closing brace, recognized by the start of the next. Sorted keys put "args" first.
_EVENT_END = re.compile(
    rb'\}(?=[\s,]++\{\s*+(?:(?:%b){0,6}?%b|"args"\s*:\s*\{))' % (_PLAIN_MEMBER, _PHASE)
)
_NAME = re.compile(rb'("name": )(".*?")(?=, "pid": -?\d+, "tid": -?\d+,\s*"ts": )')
_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_VALUE_ENDS = rb"(?=\s*+(?:[,\]}]|\Z))"
_TOKEN = re.compile(
    rb"""[\s,]*+ (?: (?P<end>\Z) | (?P<close>[\]}]) %(ends)b
        | (?: (?P<key>%(string)b) \s*+ : \s*+ )?
          (?: (?P<open>[\[{]) | (?P<quote>")
            | (?P<plain> -?\d++(?:\.\d++)?(?:[eE][-+]?\d++)? | true | false | null ) %(ends)b
            # A word, nothing, or a negative time, which comes out as -1.-500.
            | (?: -?[A-Za-z][^,:"\[\]{}]*+ | -?\d++\.-\d++ | ) %(ends)b ) )"""
    % {b"string": _STRING, b"ends": _VALUE_ENDS},
    re.VERBOSE | re.DOTALL,
)
_WHOLE_STRING = re.compile(_STRING + _VALUE_ENDS, re.DOTALL)
# A string cannot extend into another event, or across a run of zero bytes.
_LAST_QUOTE = re.compile(rb'(?P<limit>%b|\0{8})|"%b' % (_PHASE, _VALUE_ENDS))
# Users cannot set these values, so a stray quote in one means that the file is damaged.
_FIXED_KEYS = (b'"ph"', b'"cat"')
_CLOSERS = {b"{": b"}", b"[": b"]"}
_MAX_RETRIES = 10_000
# The start of an event may straddle two blocks.
_SEAM_BYTES = 4096
_ANY_JSON = msgspec.json.Decoder(msgspec.Raw)


def repaired(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Yields the repaired document, in blocks that end between two events."""
    pending, before, around_events = b"", b"", b""
    for block in blocks:
        searched, pending = max(0, len(pending) - _SEAM_BYTES), pending + block
        if ends := [found.end() for found in _EVENT_END.finditer(pending, searched)]:
            around_events = around_events or (b"[" if pending.lstrip()[:1] == b"[" else b"{[")
            if _is_json(_OPENINGS[before] + pending[: ends[-1]] + _ENDINGS[around_events]):
                ends = ends[-1:]  # most blocks need no repair
            pieces = []
            for start, end in zip([0, *ends], ends, strict=False):
                pieces.append(_repair_piece(pending[start:end], before, around_events))
                before = around_events
            pending = pending[ends[-1] :]
            yield b"".join(pieces)
        elif len(pending) > MAX_PIECE_BYTES:  # the reader will refuse it
            yield pending
            pending = b""
    yield _repair_piece(pending, before, b"")


# For the brackets that are open around a piece, the JSON that would open and close them.
_OPENINGS = {b"": b"", b"[": b"[0", b"{[": b'{"":[0'}
_ENDINGS = {b"": b"", b"[": b"]", b"{[": b"]}"}


def _repair_piece(text: bytes, open_before: bytes, open_after: bytes) -> bytes:
    """Repairs about one event, given the brackets that are open before and after it."""
    if not text.isascii():
        text = text.decode(errors="replace").encode()
    opening, ending = _OPENINGS[open_before], _ENDINGS[open_after]
    if _is_json(opening + text + ending):
        return text
    # Usually only the name is broken, and a regex repairs that much faster than the parser.
    renamed = _NAME.sub(lambda found: found[1] + _escaped(found[2]), text)
    if _is_json(opening + renamed + ending):
        return renamed
    return _Parser(text, open_before).rewritten(open_after) or text


def _is_json(text: bytes) -> bool:
    try:
        _ANY_JSON.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def _escaped(quoted: bytes) -> bytes:
    return quoted if _is_json(quoted) else msgspec.json.encode(quoted[1:-1].decode())


@dataclass(frozen=True, slots=True)
class _String:
    """A string being parsed: its untried ends, and the parser's state at its start."""

    start: int
    ends: Iterator[int]
    brackets: bytes
    output_length: int


class _Parser:
    """A backtracking parser, which ends a string at the first quote that lets the rest parse."""

    def __init__(self, text: bytes, brackets: bytes) -> None:
        self._text, self._offset, self._brackets = text, 0, brackets
        # A slice stands for a string, which is escaped once its end is certain.
        self._output: list[bytes | slice] = []
        self._strings: list[_String] = []
        self._tried: set[tuple[int, bytes]] = set()
        self._retries = 0

    def rewritten(self, brackets_at_end: bytes) -> bytes | None:
        while True:
            token = _TOKEN.match(self._text, self._offset)
            at_end = token and token["end"] is not None
            if at_end and self._brackets == brackets_at_end:
                return b"".join(
                    _escaped(self._text[part]) if isinstance(part, slice) else part
                    for part in self._output
                )
            if not ((token and not at_end and self._accept(token)) or self._try_next_end()):
                return None

    def _accept(self, token: re.Match[bytes]) -> bool:
        """Consumes a token. Returns False if it is invalid here, or opens a string."""
        innermost, key, self._offset = self._brackets[-1:], token["key"], token.end()
        if token["close"]:
            self._brackets = self._brackets[:-1]
            self._output.append(token["close"])
            return token["close"] == _CLOSERS.get(innermost)
        # A missing value before a misplaced bracket matches no text, and would do so forever.
        if not token[0] or (innermost == b"{") != bool(key) or not (innermost or token["open"]):
            return False
        if innermost and self._output[-1:] not in ([b"{"], [b"["]):
            self._output.append(b",")
        if key:
            self._output.append(_escaped(key) + b":")
        if token["quote"]:
            start = token.start("quote")
            ends = _string_ends(self._text, start, may_hold_quotes=key not in _FIXED_KEYS)
            self._strings.append(_String(start, ends, self._brackets, len(self._output)))
            return False  # _try_next_end chooses its end
        self._brackets += token["open"] or b""
        self._output.append(token["open"] or token["plain"] or b"null")
        return len(self._brackets) <= MAX_NESTING

    def _try_next_end(self) -> bool:
        """Backtracks to the latest string with an untried end. Returns False if there is none."""
        while self._strings and self._retries < _MAX_RETRIES:
            string = self._strings[-1]
            self._retries += len(self._output) > string.output_length
            if (end := next(string.ends, None)) is None:
                self._strings.pop()
            elif (end, string.brackets) not in self._tried:
                self._tried.add((end, string.brackets))
                self._output[string.output_length :] = [slice(string.start, end)]
                self._offset, self._brackets = end, string.brackets
                return True
        return False


def _string_ends(text: bytes, start: int, may_hold_quotes: bool) -> Iterator[int]:
    """Yields the possible ends of a string: first the one by JSON's rules, then each quote."""
    if (whole := _WHOLE_STRING.match(text, start)) and b"\0" * 8 not in whole[0]:
        yield whole.end()
    for found in _LAST_QUOTE.finditer(text, start + 1) if may_hold_quotes else ():
        if found["limit"]:
            return
        yield found.end()

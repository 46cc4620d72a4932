"""Helpers for the wording of messages: lists, shortened errors and suggestions for typos."""

import re
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from itertools import pairwise

_COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]")
# Control characters, lone surrogates, and the marks that reorder text.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")
_BRIEF_LINES, _MAX_REASONS, _MAX_LINE = 3, 2, 240
# How compilers, and exceptions that quote others, begin the line with the reason.
_REASON = re.compile(r"\berror\b[^:]{0,12}:|\w(Error|Exception)[:(]", re.IGNORECASE)
# What torch appends to every CUDA error.
_CUDA_ADVICE = re.compile(r"\n(Search for `|CUDA kernel errors|For debugging|Compile with `).*")

_MIN_SIMILARITY = 0.6


def without_controls(text: str) -> str:
    """Removes what could control a terminal or fail to encode. Newlines and tabs stay."""
    return _CONTROL.sub("\ufffd", _COLOURS.sub("", text).replace("\r\n", "\n"))


def listed(items: Sequence[str], most: int = 4) -> str:
    """As in "a, b and c", or "a, b, c and 5 more"."""
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def within_a_sentence(title: str) -> str:
    """Lowers a title's first letter, unless it starts with an acronym."""
    return title[0].lower() + title[1:] if re.match(r"[A-Z][a-z]*\b", title) else title


def reason_lines(text: str) -> list[str]:
    """The lines of an error, after the first, that say what is wrong."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    # Triton quotes the source, marks a place with a caret, and then gives the reason.
    after_caret = [b for a, b in pairwise(lines) if a == "^"]
    found = [line for line in lines[1:] if _REASON.search(line)] or after_caret or lines[1:][-1:]
    return [line[:_MAX_LINE] for line in list(dict.fromkeys(found))[:_MAX_REASONS]]


def without_cuda_advice(error: str) -> str:
    return _CUDA_ADVICE.sub("", error)


def gist(error: str | None) -> str:
    """Shortens an error to one line. Its first line alone often says only where it happened."""
    first, *rest = [line.strip() for line in str(error).splitlines() if line.strip()] or [""]
    if len(rest) < _BRIEF_LINES:
        return " ".join([first, *rest])
    return " … ".join([first[:_MAX_LINE], *reason_lines(str(error))])


def did_you_mean(typed: str, valid: Iterable[str]) -> str:
    """A sentence for an error that names the closest valid name, or "" if none is close."""

    def similarity(name: str) -> float:
        if name.endswith("." + typed):
            return 1.0
        return SequenceMatcher(None, typed.lower(), name.lower()).ratio()

    nearest = max(valid, key=similarity, default=None)
    if nearest is None or similarity(nearest) < _MIN_SIMILARITY:
        return ""
    return f" Did you mean '{nearest}'?"

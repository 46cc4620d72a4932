"""Reads the operation, size and group of collectives from NCCL's and torch's NVTX ranges."""

import json
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from gpuexp.results.bandwidth import size_bytes
from gpuexp.traces.events import Event
from gpuexp.traces.host import Span, SpanIndex
from gpuexp.traces.names import BARRIER, UNKNOWN, collective_op
from gpuexp.traces.readers.nsight_database import Export

_SIZE, _COMMUNICATOR, _RANKS = "Message size [bytes]", "NCCL communicator ID", "No. of ranks"
_FIELD_FORMATS = {_SIZE: "<Q", _COMMUNICATOR: "<Q", _RANKS: "<i"}
# A binary payload starts with its domain, its schema, its length and the blob's length.
_PAYLOAD_HEADER = struct.Struct("<4Q")


class _Range(NamedTuple):
    name: str
    payload: dict[str, int]


def describe_collectives(export: Export, kernels: Sequence[tuple[Event, object, int]]) -> None:
    """Fills in the events of collective kernels, each given with its launch's thread and time."""
    ranges = sorted(_ranges(export), key=lambda span: span.start_ns)
    labels = SpanIndex(span for span in ranges if span.value.name.startswith("nccl:"))
    groups = SpanIndex(_launching_spans(ranges))
    payloads = (span.value.payload for span in ranges)
    sizes = {p[_COMMUNICATOR]: p[_RANKS] for p in payloads if p.get(_COMMUNICATOR) and _RANKS in p}
    launched: dict[int, tuple[list[_Range], list[Event]]] = {}
    for event, thread, launch_ns in kernels:
        if group := groups.innermost(thread, launch_ns):
            launched.setdefault(id(group), (group.value, []))[1].append(event)
            event.op = op if (op := _common_op(group.value)) != UNKNOWN else event.op
        # NCCL sees torch's all-to-all as sends and receives, and its barrier as an all-reduce.
        label = labels.innermost(thread, launch_ns)
        if label and (op := collective_op(label.value.name.partition(",")[0])) != UNKNOWN:
            event.op = op
    for number, (calls, events) in enumerate(launched.values()):
        communicators = {call.payload.get(_COMMUNICATOR) for call in calls}
        communicator = communicators.pop() if len(communicators) == 1 else None
        devices = len({event.device for event in events})
        for event in events:
            event.call, event.group = number, str(communicator or "")
            event.ranks = sizes.get(communicator or 0) or None
            event.bytes = _size(event.op, calls, devices, event.ranks)


def _common_op(calls: Sequence[_Range]) -> str:
    ops = {collective_op(call.name) for call in calls}
    return ops.pop() if len(ops) == 1 else UNKNOWN


def _size(op: str, calls: Sequence[_Range], devices: int, ranks: int | None) -> int | None:
    """Returns the bytes per device. A thread that drives several devices calls NCCL for each."""
    if op == BARRIER:
        return 0
    called = _common_op(calls)
    calls = [call for call in calls if call.name == "ncclSend"] or calls
    sizes = [call.payload[_SIZE] for call in calls if _SIZE in call.payload]
    uneven = devices > 1 and (len(set(sizes)) > 1 or len(sizes) % devices)
    # A gather built from sends and receives has other sizes than those that nccl-tests counts.
    rebuilt = called != op and (called, op) != ("send_recv", "all_to_all")
    if len(sizes) < len(calls) or uneven or rebuilt:
        return None
    part_bytes = sum(sizes) // devices
    if called in ("all_reduce", "broadcast", "reduce", "send_recv"):
        return part_bytes
    if not ranks:  # the message is one rank's part
        return None
    return part_bytes * ranks if op == "all_to_all" else size_bytes(op, part_bytes, ranks)


def _launching_spans(ranges: list[Span[_Range]]) -> Iterator[Span[list[_Range]]]:
    """Yields the ranges that launch kernels, each with the NCCL calls that the kernels serve.

    A call launches its own kernel, unless it is in a group: then ncclGroupEnd does.
    """
    depths: dict[object, int] = defaultdict(int)
    grouped: dict[object, list[_Range]] = defaultdict(list)
    for span in ranges:
        name, thread = span.value.name, span.thread
        if name == "ncclGroupStart":
            depths[thread] += 1
            continue
        if name == "ncclGroupEnd":
            if not depths[thread]:  # the trace began inside the group, and lacks some calls
                continue
            depths[thread] -= 1
        elif not name.startswith("nccl:") and collective_op(name) != UNKNOWN:
            grouped[thread].append(span.value)
        if not depths[thread] and grouped[thread]:
            yield Span(thread, span.start_ns, span.end_ns, grouped.pop(thread))


def _ranges(export: Export) -> Iterator[Span[_Range]]:
    """Yields NCCL's and torch's NVTX ranges, each with its name and the fields of its payload."""
    entries = export.rows("NVTX_PAYLOAD_SCHEMA_ENTRIES", "", "domainId schemaId name offset")
    offsets = {(domain, schema, name): offset or 0 for domain, schema, name, offset in entries}
    optional = "globalTid text textId jsonText jsonTextId binaryData"
    for start_ns, end_ns, thread, text, text_id, *payloads in export.rows(
        "NVTX_EVENTS", "start end", optional, where='"end" IS NOT NULL'
    ):
        name = str(text or export.string(text_id))
        if name.startswith("nccl"):
            as_json, json_id, blob = payloads
            fields = _json_fields(as_json or export.string(json_id)) or _blob_fields(blob, offsets)
            yield Span(thread, start_ns, end_ns, _Range(name, fields))


def _json_fields(text: str) -> dict[str, int]:
    try:
        fields = dict(json.loads(text))
    except (ValueError, TypeError, RecursionError):
        return {}
    return {name: fields[name] for name in _FIELD_FORMATS if isinstance(fields.get(name), int)}


def _blob_fields(blob: object, offsets: dict[Any, int]) -> dict[str, int]:
    if not isinstance(blob, bytes) or len(blob) < _PAYLOAD_HEADER.size:
        return {}
    domain, schema, length, _ = _PAYLOAD_HEADER.unpack_from(blob)
    payload = blob[_PAYLOAD_HEADER.size :][:length]
    return {
        name: struct.unpack_from(layout, payload, offset)[0]
        for name, layout in _FIELD_FORMATS.items()
        if (offset := offsets.get((domain, schema, name), -1)) >= 0
        and offset + struct.calcsize(layout) <= len(payload)
    }

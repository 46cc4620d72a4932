"""Is the user's code the one that was meant?"""

from gpuexp.results.record import Record

_MAX_NAMED = 3


def code_changed(record: Record) -> str | None:
    if not (before := record.method.get("code_before")):
        return None
    now = record.environment["code"]
    edits = [f"{name} from {digest} to {now[name]}" for name, digest in before.items()]
    more = f" and {len(edits) - _MAX_NAMED} more" if len(edits) > _MAX_NAMED else ""
    return (
        f"Your code was edited during the sweep ({', '.join(edits[:_MAX_NAMED])}{more}), so "
        "earlier points measured another version. Run the sweep again."
    )

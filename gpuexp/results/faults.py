"""Why a point failed, in fields, so that no reader has to parse its error."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from gpuexp.errors import FaultError
from gpuexp.results.record import Record


@contextmanager
def keeping_fault(record: Record) -> Iterator[None]:
    try:
        yield
    except FaultError as error:
        record.method["fault"] = {
            name: None if isinstance(value, float) and not math.isfinite(value) else value
            for name, value in error.fields.items()
        }
        raise

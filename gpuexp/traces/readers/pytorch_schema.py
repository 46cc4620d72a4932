"""The fields of a PyTorch profiler trace that gpuexp reads. The decoder skips the rest."""

from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, field

# The sum of three such times still fits in 64 bits.
MAX_NS = 3 * 10**18
# A negative time that was written as unsigned reads as 1.8e16.
_Microseconds = Annotated[float, Meta(ge=-2e16, le=2e16)]
_Nanoseconds = Annotated[int, Meta(ge=0, le=MAX_NS)]


class Arguments(Struct, gc=False):
    """Users can add arguments under any name, so no field's type can be assumed."""

    correlation: Any = None
    device: Any = None
    stream: Any = None
    bytes: Any = None
    size: Any = None
    collective: Any = field(default=None, name="Collective name")
    elements_in: Any = field(default=None, name="In msg nelems")
    elements_out: Any = field(default=None, name="Out msg nelems")
    dtype: Any = None
    group_size: Any = field(default=None, name="Group size")
    group_name: Any = field(default=None, name="Process Group Name")
    group_ranks: Any = field(default=None, name="Process Group Ranks")
    sequence: Any = field(default=None, name="Sequence number")
    # Every operator has these, and most values repeat, so they are decoded only on demand.
    input_dims: Raw = field(default=Raw(), name="Input Dims")
    input_types: Raw = field(default=Raw(), name="Input type")
    input_strides: Raw = field(default=Raw(), name="Input Strides")
    input_values: Raw = field(default=Raw(), name="Concrete Inputs")


class ChromeEvent(Struct, gc=False):
    ph: str = ""
    cat: str | None = None
    name: str = ""
    pid: int | str | None = None
    tid: int | str | None = None
    ts: _Microseconds | None = None
    dur: _Microseconds | None = None
    args: Arguments | None = None


class ProcessGroup(Struct):
    pg_size: int | None = None


class Distributed(Struct):
    rank: int | None = None
    world_size: int | None = None
    pg_config: list[ProcessGroup] | dict[str, Any] | None = None

    @property
    def group_size(self) -> int | None:
        """The size of all process groups, or None if they differ. Annotations name no group."""
        groups = self.pg_config or []
        same = isinstance(groups, list) and all(g.pg_size == self.world_size for g in groups)
        return (as_count(self.world_size) or None) if same else None


class Device(Struct):
    id: int | None = None
    name: str = ""
    compute_major: Any = field(default=None, name="computeMajor")
    sm_count: Any = field(default=None, name="numSms")


class Document(Struct, rename="camel"):
    trace_events: tuple[ChromeEvent, ...] = ()
    schema_version: Any = None
    base_time_nanoseconds: _Nanoseconds = 0
    device_properties: list[Device] | None = None
    distributed_info: Distributed | None = None
    # When the capture window of `gpuexp trace` closed, in Unix time.
    gpuexp_window_end_ns: _Nanoseconds | None = None
    gpuexp_host_samples: list[tuple[_Nanoseconds, str, str]] | None = None
    # It is from gpuexp's CUPTI library, which writes the format of torch's profiler.
    gpuexp_cupti: bool = False


def as_count(value: object) -> int | None:
    """Returns the value as a non-negative integer, or None if it is not one."""
    if isinstance(value, str) and value.isdecimal() and len(value) < 20:
        value = int(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, int) and 0 <= value < 2**53 else None

"""The ways in which a request can end without a number."""

from collections.abc import Iterator
from contextlib import contextmanager


class ConfigError(ValueError):
    """Bad usage, config or input file. The message names the cause and the fix."""


class UnsupportedError(RuntimeError):
    """This device, timer or step cannot do what was asked. That is an answer, not a failure."""


class TimerRefusedError(UnsupportedError):
    """A timer would time this step wrongly. `timer=auto` then tries the next one."""


class FaultError(RuntimeError):
    """Its keywords say in fields what its message says. The record keeps them in method.fault."""

    kind: str

    def __init__(self, *args: object, **fields: object) -> None:
        super().__init__(*args)
        self.fields = {"kind": self.kind} | fields


class WrongResultError(FaultError):
    """The step computed something other than its reference."""

    kind = "wrong_result"


class UserCodeError(FaultError):
    """A user's file or function failed. The message names it, and says why."""

    kind = "error"


class DiskFullError(OSError):
    """There was no room for a result. That is no fault of the point, which stays to be run."""


@contextmanager
def located(place: str | None) -> Iterator[None]:
    """Says where a ConfigError in this block comes from."""
    try:
        yield
    except ConfigError as error:
        if not place:
            raise
        raise ConfigError(f"{place}: {error}") from error

"""NVML's Python bindings, with each name looked up on first use.

The module pynvml comes from nvidia-ml-py, but an outdated package named pynvml can shadow it. A
name that is missing then fails only the readings that need it.
"""

from typing import Any

from gpuexp.errors import UnsupportedError

_FIX = "Run: pip uninstall -y pynvml && pip install --force-reinstall nvidia-ml-py"
_LIKELY_CAUSES = {
    "NVMLError_LibraryNotFound": " There is no driver, or the container lacks it.",
    "NVMLError_DriverNotLoaded": " There is no driver.",
    "NVMLError_NotSupported": " The card is too old, or under MIG or virtualized.",
    "NVMLError_FunctionNotFound": " The driver is too old.",
    "NVMLError_NoPermission": " This user or container may not read it.",
}


class MissingBindingError(UnsupportedError):
    """pynvml is not installed, or is too old to have a name."""


class _Bindings:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # tools such as doctest probe for these
            raise AttributeError(name)
        try:
            import pynvml

            return getattr(pynvml, name)
        except ImportError as error:
            raise MissingBindingError(f"pynvml cannot be imported ({error}). {_FIX}") from error
        except AttributeError as error:
            raise MissingBindingError(f"pynvml is too old to have {name}. {_FIX}") from error


nvml: Any = _Bindings()


def is_nvml_error(error: Exception) -> bool:
    """pynvml has a class for each of NVML's return codes, such as NVMLError_NotSupported."""
    return type(error).__name__.startswith("NVMLError")


def describe_error(error: Exception) -> str:
    if not is_nvml_error(error):
        return str(error) or type(error).__name__
    return f"NVML: {error}.{_LIKELY_CAUSES.get(type(error).__name__, '')}"


def handle_by_uuid(uuid: str) -> Any:
    """Passes the UUID as bytes, since old versions of pynvml accept nothing else."""
    return nvml.nvmlDeviceGetHandleByUUID(uuid.encode())


def as_text(answer: str | bytes) -> str:
    """Old versions of pynvml return bytes."""
    return answer.decode() if isinstance(answer, bytes) else answer

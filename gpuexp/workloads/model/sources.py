"""The forms of workload.source."""

import re

from gpuexp.errors import ConfigError
from gpuexp.support.words import did_you_mean

HF, TIMM, TORCHVISION, OWN = "hf", "timm", "torchvision", "own"
_FORMS = "hf:NAME, timm:NAME, torchvision:NAME or module.function"
# By library, its modules that take the time to import.
LIBRARY_MODULES = {
    HF: ("transformers.modeling_utils", "transformers.models.auto.modeling_auto"),
    TIMM: ("timm",),
    TORCHVISION: ("torchvision",),
}


def split_source(source: str) -> tuple[str, str]:
    """The library, or OWN, and the model's name there."""
    prefix, colon, name = (part.strip() for part in source.partition(":"))
    return (prefix.lower(), name) if colon and prefix.lower() in LIBRARY_MODULES else (OWN, source)


def normalized_source(source: str) -> str:
    """Raises ConfigError if it has none of the forms."""
    library, name = split_source(source := source.strip())
    if library != OWN:
        if not name:
            raise ConfigError(f"workload.source={source} names no model. Write {library}:NAME.")
        return f"{library}:{name}"
    prefix, colon, name = source.partition(":")
    is_alias = colon and prefix.lower() in ("huggingface", "transformers")
    if re.fullmatch(r"\w+([.:]\w+)+", source) and not (is_alias or source.endswith(".py")):
        return source
    if prefix.endswith(".py"):
        hint = " A function is named by its module, without a path or '.py'."
    elif colon and not is_alias:
        hint = did_you_mean(source, [f"{library}:{name}" for library in LIBRARY_MODULES])
    else:
        hint = f" Did you mean 'hf:{name or source}'?"
    raise ConfigError(f"workload.source={source}: write {_FORMS}.{hint}")

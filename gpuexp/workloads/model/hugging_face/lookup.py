"""Finds a model's config: in a folder, among the known models, or on the hub."""

import copy
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
from huggingface_hub.errors import GatedRepoError, HfHubHTTPError, HFValidationError
from transformers import PreTrainedConfig

from gpuexp.errors import UserCodeError
from gpuexp.support.words import did_you_mean, gist
from gpuexp.workloads.model import Model

_CONFIG_FILE = "config.json"
_HUB_TIMEOUT_S = 10


@dataclass(frozen=True)
class StoredConfig:
    # The name or path to pass to from_pretrained.
    name: str
    # "folder", "gpuexp" or "hub".
    origin: str
    settings: dict[str, Any]
    # Further keywords for from_pretrained, such as the revision.
    hub_kwargs: dict[str, Any] = field(default_factory=dict)


@cache
def known_models() -> dict[str, dict[str, Any]]:
    text = Path(__file__).with_name("known_models.yaml").read_text(encoding="utf-8")
    return dict(yaml.safe_load(text))


def find_config(name: str, keys: Model) -> StoredConfig:
    path = Path(name).expanduser()
    if path.name == _CONFIG_FILE and path.is_file():
        path = path.parent
    if (path / _CONFIG_FILE).is_file():
        return _read(keys, str(path), "folder")
    if keys.weights == "random" and not keys.revision and (known := _known_as(name)):
        return StoredConfig(known, "gpuexp", copy.deepcopy(known_models()[known]))
    if path.exists() or name.startswith((".", "/", "~")):
        problem = f"holds no {_CONFIG_FILE}" if path.is_dir() else "is not a folder"
        raise UserCodeError(
            f"{keys.source}: {path} {problem}. Name a folder that save_pretrained has written."
        )
    return _from_hub(name, keys)


def _known_as(name: str) -> str | None:
    """The owner may be left out, as the hub allows for its oldest models."""
    suffix = f"/{name.lower()}"
    return next((known for known in known_models() if f"/{known.lower()}".endswith(suffix)), None)


def _read(keys: Model, name: str, origin: str, **hub_kwargs: Any) -> StoredConfig:
    try:
        settings = PreTrainedConfig.get_config_dict(name, **hub_kwargs)[0]
    except (OSError, TypeError) as error:
        raise UserCodeError(f"{keys.source}: {gist(str(error))}") from None
    return StoredConfig(name, origin, settings, hub_kwargs)


def _from_hub(name: str, keys: Model) -> StoredConfig:
    """Probes the hub once first, since offline transformers would retry for half a minute."""
    try:
        url = hf_hub_url(name, _CONFIG_FILE, revision=keys.revision)
        get_hf_file_metadata(url, timeout=_HUB_TIMEOUT_S)
    except Exception as error:  # the client's network errors differ between releases
        if isinstance(error, HFValidationError) or not isinstance(
            try_to_load_from_cache(name, _CONFIG_FILE, revision=keys.revision), str
        ):
            raise UserCodeError(_why_not_fetched(name, keys, error)) from None
        return _read(keys, name, "hub", revision=keys.revision, local_files_only=True)
    return _read(keys, name, "hub", revision=keys.revision)


def _why_not_fetched(name: str, keys: Model, error: Exception) -> str:
    known = _known_as(name)
    hint = did_you_mean(f"hf:{name}", [f"hf:{one}" for one in known_models()])
    if known:
        hint = " With workload.weights=random and no revision, gpuexp has this model's config."
    status = error.response.status_code if isinstance(error, HfHubHTTPError) else None
    if isinstance(error, GatedRepoError):
        return (
            f"{keys.source} is gated. Accept its licence on the hub, and log in with "
            f"'hf auth login'.{hint}"
        )
    if isinstance(error, HFValidationError) or status in (401, 403, 404):
        at = f" at revision {keys.revision}" if keys.revision else ""
        return (
            f"There is no folder {name}, and the hub gives no {_CONFIG_FILE} under that name{at}. "
            f"Check the name, or for a private model log in with 'hf auth login'.{hint}"
        )
    return (
        f"{keys.source} is not on this host, and the hub cannot be reached "
        f"({gist(str(error)).partition('. ')[0].rstrip('.')}). Copy its {_CONFIG_FILE} into a "
        f"folder and name that, or use a model whose config comes with gpuexp.{hint}"
    )

"""Builds a model's config from its stored settings and the user's changes, and finds its class."""

import copy
from collections.abc import Iterator
from itertools import cycle, islice
from typing import Any

import transformers
from transformers import AutoConfig, PreTrainedConfig
from transformers.dynamic_module_utils import get_class_from_dynamic_module
from transformers.models.auto import modeling_auto
from transformers.models.auto.configuration_auto import CONFIG_MAPPING

from gpuexp.errors import UserCodeError
from gpuexp.support.words import did_you_mean, gist
from gpuexp.workloads.model import Model
from gpuexp.workloads.model.hugging_face.lookup import StoredConfig

# For a config that names no class: the first of these heads that its model_type has.
_ENCODER_DECODER_HEADS = ("SPEECH_SEQ_2_SEQ", "SEQ_TO_SEQ_CAUSAL_LM")
_HEADS = ("MASKED_LM", "CAUSAL_LM", "IMAGE_CLASSIFICATION", "CTC")
_REMOTE_HEADS = (
    "AutoModelForCausalLM",
    "AutoModelForSeq2SeqLM",
    "AutoModelForMaskedLM",
    "AutoModel",
)


def classes_for(head: str) -> dict[str, Any]:
    """Maps each model_type to the name of its class with this head."""
    return dict(getattr(modeling_auto, f"MODEL_FOR_{head}_MAPPING_NAMES"))


def config_of(stored: StoredConfig, keys: Model) -> Any:
    """Applies the changes before the config is built, so that derived sizes follow them."""
    config_class, settings = _config_class(stored, keys), dict(stored.settings)
    original = _build_config(config_class, settings, keys)
    _apply_changes(settings, keys.config, original, "workload.config.")
    config = _build_config(config_class, settings, keys) if keys.config else original
    for part in nested_configs(config):
        for name in vars(part):  # dropping layers at random would vary the work between steps
            if name.endswith("layerdrop") and name not in keys.config:
                setattr(part, name, 0.0)
    return config


def nested_configs(config: Any) -> Iterator[Any]:
    yield config
    for value in vars(config).values():
        if isinstance(value, PreTrainedConfig):
            yield from nested_configs(value)


def _build_config(config_class: Any, settings: dict[str, Any], keys: Model) -> Any:
    try:
        return config_class.from_dict(copy.deepcopy(settings))
    except Exception as error:  # its validation raises several libraries' exceptions
        raise UserCodeError(
            f"The config of {keys.source} is not valid: {gist(str(error))}"
        ) from None


def _config_class(stored: StoredConfig, keys: Model) -> Any:
    model_type, remote_code = stored.settings.get("model_type"), stored.settings.get("auto_map", {})
    if keys.trust_remote_code and "AutoConfig" in remote_code:
        return type(
            AutoConfig.from_pretrained(stored.name, trust_remote_code=True, **stored.hub_kwargs)
        )
    if model_type in CONFIG_MAPPING:
        return CONFIG_MAPPING[model_type]
    if "AutoConfig" in remote_code:
        raise UserCodeError(
            f"{keys.source} needs the Python code that comes with it. Read that code, and then "
            "allow it with workload.trust_remote_code=true."
        )
    if model_type is None:
        raise UserCodeError(
            f"The config of {keys.source} has no model_type, so transformers cannot load it."
        )
    raise UserCodeError(
        f"transformers {transformers.__version__} has no model_type '{model_type}', which "
        f"{keys.source} needs. Try: pip install --upgrade transformers"
    )


def _apply_changes(
    settings: dict[str, Any], changes: dict[str, Any], original: Any, prefix: str
) -> None:
    known = original.to_dict() | {"num_labels": None}
    for typed, value in changes.items():
        name = original.attribute_map.get(typed, typed)
        if name not in known and name not in settings and not hasattr(original, name):
            parts = {part: keys for part, keys in known.items() if isinstance(keys, dict)}
            inner = (f"{part}.{key}" for part, keys in parts.items() for key in keys)
            hint = did_you_mean(typed, [*known, *original.attribute_map, *inner])
            raise UserCodeError(
                f"{prefix}{typed}: {type(original).__name__} has no such key.{hint}"
            )
        part = getattr(original, name, None)
        if isinstance(value, dict) and isinstance(part, PreTrainedConfig):
            settings[name] = dict(settings.get(name) or part.to_dict())
            _apply_changes(settings[name], value, part, f"{prefix}{typed}.")
            continue
        for alias, target in original.attribute_map.items():  # a stored alias would win
            if target == name:
                settings.pop(alias, None)
        is_merged = isinstance(part, dict) and isinstance(value, dict)
        settings[name] = part | value if is_merged else value
    _keep_consistent(settings, set(changes), original)


def _keep_consistent(settings: dict[str, Any], changed: set[str], original: Any) -> None:
    """Updates the settings that depend on the number of layers, labels or tokens."""
    if "num_labels" in changed:
        settings.pop("id2label", None)
        settings.pop("label2id", None)
    layers = settings.get(original.attribute_map.get("num_hidden_layers", "num_hidden_layers"))
    vocabulary = settings["vocab_size"] if isinstance(settings.get("vocab_size"), int) else 0
    for name, value in (original.to_dict() | settings).items():
        if name in changed:
            continue
        is_per_layer = name in settings and name.endswith(("layer_types", "no_rope_layers"))
        if is_per_layer and isinstance(value, list) and isinstance(layers, int):
            settings[name] = list(islice(cycle(value), layers))
        elif name.endswith("_token_id") and isinstance(value, int) and 0 < vocabulary <= value:
            settings[name] = vocabulary - 1


def model_class_of(config: Any, stored: StoredConfig, keys: Model) -> Any:
    remote_code = stored.settings.get("auto_map", {}) if keys.trust_remote_code else {}
    for head in (head for head in _REMOTE_HEADS if head in remote_code):
        return get_class_from_dynamic_module(remote_code[head], stored.name, **stored.hub_kwargs)
    heads = _ENCODER_DECODER_HEADS if getattr(config, "is_encoder_decoder", False) else _HEADS
    first = ["IMAGE_TEXT_TO_TEXT"] * hasattr(config, "vision_config")
    by_type = (classes_for(head).get(config.model_type) for head in (*first, *heads))
    base = modeling_auto.MODEL_MAPPING_NAMES.get(config.model_type)
    for names in filter(None, [*(config.architectures or ()), *by_type, base]):
        name = names if isinstance(names, str) else names[0]
        if model_class := getattr(transformers, name, None):
            return model_class
    raise UserCodeError(
        f"transformers {transformers.__version__} has no class for {keys.source}. Name one "
        "with 'workload.config.architectures=[CLASS]'."
    )

"""The spec of workload=model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gpuexp.errors import ConfigError
from gpuexp.results.metrics.of_models import OF_MODELS
from gpuexp.results.stored import Option
from gpuexp.support.keys import ComponentSchema, key, not_blank, one_of
from gpuexp.workloads.specs.model_sources import (
    HF,
    LIBRARIES,
    OWN,
    normalized_source,
    require_library,
    split_source,
)
from gpuexp.workloads.specs.spec import Size, WorkloadSpec

SDPA_BACK_ENDS = ("flash", "efficient", "cudnn", "math")
_OF_TRANSFORMERS = ("flash_attention_2", "flash_attention_3", "flex_attention")
_COMPILE_MODES = ("default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
MODES_WITH_GRAPHS = ("reduce-overhead", "max-autotune")
_TRAINING_DEFAULTS = {"mixed_precision": True, "optimizer": "adamw", "checkpointing": False}


@dataclass
class ModelSchema(ComponentSchema):
    source: str | None = key("hf:NAME, timm:NAME, torchvision:NAME or module.function", not_blank)
    task: str = key(
        "forward, train, prefill or decode", one_of("forward", "train", "prefill", "decode")
    )
    execution: str = key("eager, compile or graph", one_of("eager", "compile", "graph"))
    compile_mode: str | None = key(
        "Under execution=compile, torch.compile's mode; null is default", one_of(*_COMPILE_MODES)
    )
    weights: str = key(
        "random, which fetches only the config, or pretrained", one_of("random", "pretrained")
    )
    config: dict[str, Any] = key("Changes to the model's config, or keywords of its constructor")
    args: dict[str, Any] = key("Further keyword arguments for your function")
    attention: str = key(
        "auto, eager, one of torch's flash, efficient, cudnn and math, or transformers' "
        + ", ".join(_OF_TRANSFORMERS),
        one_of("auto", "sdpa", "eager", *SDPA_BACK_ENDS, *_OF_TRANSFORMERS),
    )
    channels_last: bool = key("Keep images and convolutions' weights with their channels last")
    mixed_precision: bool | None = key(
        "In training at 16 bits, keep the weights in fp32 and use autocast; null is true"
    )
    optimizer: str | None = key(
        "In training: adamw or sgd, both fused, adamw_unfused or none; null is adamw",
        one_of("adamw", "adamw_unfused", "sgd", "none"),
    )
    checkpointing: bool | None = key(
        "In training, compute each block's activations again, to save memory; null is false"
    )
    revision: str | None = key("For hf:, a branch, a tag or a commit of the hub's", not_blank)
    trust_remote_code: bool = key("For hf:, run the code that comes with the model")


def _complete(option: Option, _: bool) -> Option:
    if option["source"] is None:
        raise ConfigError(
            "workload=model needs workload.source: hf:NAME, timm:NAME, torchvision:NAME, or "
            "module.function. Try workload.source=hf:openai-community/gpt2."
        )
    defaults = _TRAINING_DEFAULTS if option["task"] == "train" else {}
    if option["execution"] == "compile":
        defaults = defaults | {"compile_mode": "default"}
    chosen = {name: value for name, value in defaults.items() if option[name] is None}
    return option | chosen | {"source": normalized_source(option["source"])}


def _cases(option: Option, _: Sequence[str]) -> list[Option]:
    """Drops the keys that do not apply, so that sweeping them does not repeat the point."""
    idle = [] if option["task"] == "train" else list(_TRAINING_DEFAULTS)
    idle += [] if option["execution"] == "compile" else ["compile_mode"]
    return [{name: None for name in idle if option[name] is not None}]


def _library(option: Option) -> str:
    return split_source(option.get("source") or "")[0]


def _conditions(option: Option) -> dict[str, tuple[str, str]]:
    phrases = {
        "source": ("{}", option["source"]),
        "task": ("{}", option["task"]),
        "execution": ("{}", option["execution"]),
        "compile_mode": ("mode {}", option["compile_mode"] != "default" and option["compile_mode"]),
        "weights": ("{} weights", _library(option) != OWN and option["weights"]),
        **{f"config.{name}": (f"{name}={{}}", str(v)) for name, v in option["config"].items()},
        "attention": ("{} attention", option["attention"] != "auto" and option["attention"]),
        "channels_last": ("{}", option["channels_last"] and "channels last"),
        "optimizer": ("optimizer {}", option["optimizer"]),
        "checkpointing": ("{}", option["checkpointing"] and "with checkpointing"),
        "mixed_precision": ("{}", option["mixed_precision"] is False and "no fp32 weights"),
    }
    return {name: (phrase, value) for name, (phrase, value) in phrases.items() if value}


def _remedies(option: Option) -> dict[str, str]:
    is_compiled = option["execution"] == "compile"
    has_graphs = option["execution"] == "graph" or option["compile_mode"] in MODES_WITH_GRAPHS
    against_launches = "Try workload.execution=graph."
    if has_graphs:
        against_launches = "Try a larger shape.batch."
    elif is_compiled:
        against_launches = "Try workload.compile_mode=reduce-overhead."
    fuse = "Try workload.execution=compile."
    if option["execution"] == "graph":
        fuse = "Try workload.execution=compile workload.compile_mode=reduce-overhead."
    elif is_compiled:
        fuse = "The compiler left them apart: look for a graph break."
    remedies = {
        "launch_bound": against_launches,
        "launch_gaps": against_launches,
        "unfused_chains": fuse,
        "power_capped": "A real job meets the same limit, so this is its rate.",
        "non_finite": "Try dtype=bf16, or weights and inputs of a smaller scale.",
    }
    if _library(option) != OWN:
        remedies["shape_ignored"] = "Drop those overrides, unless they are for another model."
    if _library(option) == HF and option["execution"] == "eager":
        remedies["sync_in_step"] = (
            f"{against_launches[:-1]}, in which transformers omits its checks."
        )
    if option["attention"] in ("eager", "math"):
        remedies["slow_attention"] = "Try workload.attention=auto."
    if _library(option) == HF and option["weights"] == "random":
        remedies["non_finite"] = "Try dtype=bf16, or workload.weights=pretrained."
    return remedies


def _libraries(option: Option) -> Sequence[str]:
    library = LIBRARIES.get(_library(option))
    return library.modules if library else ()


SPEC = WorkloadSpec(
    name="model",
    target="gpuexp.workloads.model.Model",
    keys=ModelSchema,
    sizes={
        "tokens": Size("A sequence's length, or for decode the context's"),
        "target_tokens": Size("The decoder's length in an encoder-decoder model; null is tokens"),
        "image": Size("An image's side in pixels; null is the model's own"),
        "audio_s": Size("Seconds of sound, for a model that takes any length; null is 10"),
    },
    metrics=tuple(OF_MODELS),
    incidental_keys=("trust_remote_code",),
    derived_keys={"execution": ("compile_mode",), "task": tuple(_TRAINING_DEFAULTS)},
    subject_key="source",
    job_key="task",
    expects_flops=True,
    complete=_complete,
    cases=_cases,
    # Optimizers import the compiler too.
    preload=("torch._dynamo",),
    libraries=_libraries,
    check_installed=lambda option: require_library(option["source"]),
    user_modules=lambda option: {"source": option["source"]} if _library(option) == OWN else {},
    conditions=_conditions,
    # A compiler's caches and a graph's memory would reach the next point.
    needs_own_process=lambda option: option["execution"] != "eager",
    remedies=_remedies,
)

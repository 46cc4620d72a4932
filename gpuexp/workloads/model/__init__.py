"""A whole model from Hugging Face, timm, torchvision or a function, in one of its tasks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gpuexp.errors import ConfigError, UnsupportedError
from gpuexp.results.stored import Option
from gpuexp.support.keys import key, not_blank, one_of
from gpuexp.support.words import did_you_mean
from gpuexp.workloads.attention import SDPA_BACK_ENDS
from gpuexp.workloads.model.findings import graph_breaks, recompiled
from gpuexp.workloads.model.metrics import OF_MODELS
from gpuexp.workloads.spec import BuiltInWorkload, Size, WorkloadSpec

_OF_TRANSFORMERS = ("flash_attention_2", "flash_attention_3", "flex_attention")
_COMPILE_MODES = ("default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
MODES_WITH_GRAPHS = ("reduce-overhead", "max-autotune")
_TRAINING_DEFAULTS = {"mixed_precision": True, "optimizer": "adamw", "checkpointing": False}
SIZES: dict[str, Size | None] = {
    "tokens": Size("A sequence's length, or for decode the context's"),
    "target_tokens": Size("The decoder's length in an encoder-decoder model; null is tokens"),
    "image": Size("An image's side in pixels; null is the model's own"),
    "audio_s": Size("Seconds of sound, for a model that takes any length; null is 10"),
}
HF, TIMM, TORCHVISION, OWN = "hf", "timm", "torchvision", "own"
_FORMS = "hf:NAME, timm:NAME, torchvision:NAME or module.function"


# By library, its modules that take the time to import.
LIBRARY_MODULES = {
    HF: ("transformers.modeling_utils", "transformers.models.auto.modeling_auto"),
    TIMM: ("timm",),
    TORCHVISION: ("torchvision",),
}


@dataclass(kw_only=True)
class Model(BuiltInWorkload):
    findings = (recompiled, graph_breaks)

    source: str | None = key(
        "hf:NAME, timm:NAME, torchvision:NAME or module.function",
        not_blank,
        default=None,
        role="subject",
    )
    task: str = key(
        "forward, train, prefill or decode",
        one_of("forward", "train", "prefill", "decode"),
        default="forward",
        role="job",
    )
    execution: str = key(
        "eager, compile or graph", one_of("eager", "compile", "graph"), default="eager"
    )
    compile_mode: str | None = key(
        "Under execution=compile, torch.compile's mode; null is default",
        one_of(*_COMPILE_MODES),
        default=None,
        follows="execution",
    )
    weights: str = key(
        "random, which fetches only the config, or pretrained",
        one_of("random", "pretrained"),
        default="random",
    )
    config: dict[str, Any] = key(
        "Changes to the model's config, or keywords of its constructor", default={}
    )
    args: dict[str, Any] = key("Further keyword arguments for your function", default={})
    attention: str = key(
        "auto, eager, one of torch's flash, efficient, cudnn and math, or transformers' "
        + ", ".join(_OF_TRANSFORMERS),
        one_of("auto", "sdpa", "eager", *SDPA_BACK_ENDS, *_OF_TRANSFORMERS),
        default="auto",
    )
    channels_last: bool = key(
        "Keep images and convolutions' weights with their channels last", default=False
    )
    mixed_precision: bool | None = key(
        "In training at 16 bits, keep the weights in fp32 and use autocast; null is true",
        default=None,
        follows="task",
    )
    optimizer: str | None = key(
        "In training: adamw or sgd, both fused, adamw_unfused or none; null is adamw",
        one_of("adamw", "adamw_unfused", "sgd", "none"),
        default=None,
        follows="task",
    )
    checkpointing: bool | None = key(
        "In training, compute each block's activations again, to save memory; null is false",
        default=None,
        follows="task",
    )
    revision: str | None = key(
        "For hf:, a branch, a tag or a commit of the hub's", not_blank, default=None
    )
    trust_remote_code: bool = key("For hf:, run the code that comes with the model", default=False)

    @property
    def library(self) -> str:
        return split_source(self.source or "")[0]

    @property
    def is_training(self) -> bool:
        return self.task == "train"

    @property
    def generates(self) -> bool:
        return self.task in ("prefill", "decode")

    def lacks_task(self, why: str) -> UnsupportedError:
        return UnsupportedError(
            f"{self.source} has no task {self.task}, since {why}. "
            "Use workload.task=forward or train."
        )

    def spec(self) -> WorkloadSpec:
        return WorkloadSpec(
            sizes=SIZES,
            metrics=list(OF_MODELS),
            incidental_keys=["trust_remote_code"],
            functions={"source": self.source} if self.source and self.library == OWN else {},
            # Optimizers import the compiler too.
            preload=["torch._dynamo", *LIBRARY_MODULES.get(self.library, ())],
            conditions=self._conditions(),
            remedies=self._remedies(),
            # A compiler's caches and a graph's memory would reach the next point.
            needs_own_process=self.execution != "eager",
        )

    def cases(self, folders: Sequence[str]) -> list[Option]:
        """Drops the keys that do not apply, so that sweeping them does not repeat the point."""
        unused = [] if self.task == "train" else list(_TRAINING_DEFAULTS)
        unused += [] if self.execution == "compile" else ["compile_mode"]
        return [{name: None for name in unused if getattr(self, name) is not None}]

    def complete(self, folders: Sequence[str], typed: Option | None, back_to_back: bool) -> Option:
        if self.source is None:
            raise ConfigError(
                "workload=model needs workload.source: hf:NAME, timm:NAME, torchvision:NAME, or "
                "module.function. Try workload.source=hf:openai-community/gpt2."
            )
        defaults = _TRAINING_DEFAULTS if self.task == "train" else {}
        if self.execution == "compile":
            defaults = defaults | {"compile_mode": "default"}
        chosen = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        return chosen | {"source": normalized_source(self.source)}

    def _conditions(self) -> dict[str, tuple[str, str]]:
        phrases: dict[str, tuple[str, Any]] = {
            "source": ("{}", self.source),
            "task": ("{}", self.task),
            "execution": ("{}", self.execution),
            "compile_mode": ("mode {}", self.compile_mode != "default" and self.compile_mode),
            "weights": ("{} weights", self.library != OWN and self.weights),
            **{f"config.{name}": (f"{name}={{}}", str(v)) for name, v in self.config.items()},
            "attention": ("{} attention", self.attention != "auto" and self.attention),
            "channels_last": ("{}", self.channels_last and "channels last"),
            "optimizer": ("optimizer {}", self.optimizer),
            "checkpointing": ("{}", self.checkpointing and "with checkpointing"),
            "mixed_precision": ("{}", self.mixed_precision is False and "no fp32 weights"),
        }
        return {name: (phrase, value) for name, (phrase, value) in phrases.items() if value}

    def _remedies(self) -> dict[str, str]:
        is_compiled = self.execution == "compile"
        has_graphs = self.execution == "graph" or self.compile_mode in MODES_WITH_GRAPHS
        against_launches = "Try workload.execution=graph."
        if has_graphs:
            against_launches = "Try a larger shape.batch."
        elif is_compiled:
            against_launches = "Try workload.compile_mode=reduce-overhead."
        fuse = "Try workload.execution=compile."
        if self.execution == "graph":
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
        if self.library != OWN:
            remedies["shape_ignored"] = "Drop those overrides, unless they are for another model."
        if self.library == HF and self.execution == "eager":
            remedies["sync_in_step"] = (
                f"{against_launches[:-1]}, in which transformers omits its checks."
            )
        if self.attention in ("eager", "math"):
            remedies["slow_attention"] = "Try workload.attention=auto."
        if self.library == HF and self.weights == "random":
            remedies["non_finite"] = "Try dtype=bf16, or workload.weights=pretrained."
        return remedies


def split_source(source: str) -> tuple[str, str]:
    """The library, or OWN, and the model's name there."""
    prefix, colon, name = (part.strip() for part in source.partition(":"))
    return (prefix.lower(), name) if colon and prefix.lower() in LIBRARY_MODULES else (OWN, source)


def normalized_source(source: str) -> str:
    """Raises ConfigError if it has none of the forms."""
    library, name = split_source(source := source.strip())
    if library == OWN:
        _require_function_name(source)
        return source
    if not name:
        raise ConfigError(f"workload.source={source} names no model. Write {library}:NAME.")
    return f"{library}:{name}"


def _require_function_name(source: str) -> None:
    prefix, colon, name = source.partition(":")
    is_alias = colon and prefix.lower() in ("huggingface", "transformers")
    if re.fullmatch(r"\w+([.:]\w+)+", source) and not (is_alias or source.endswith(".py")):
        return
    if source.partition(":")[0].endswith(".py"):
        hint = " A function is named by its module, without a path or '.py'."
    elif colon and not is_alias:
        hint = did_you_mean(source, [f"{library}:{name}" for library in LIBRARY_MODULES])
    else:
        hint = f" Did you mean 'hf:{name or source}'?"
    raise ConfigError(f"workload.source={source}: write {_FORMS}.{hint}")

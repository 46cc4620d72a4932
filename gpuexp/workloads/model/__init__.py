"""A whole model from Hugging Face, timm, torchvision or a function, in one of its tasks."""

from collections.abc import Sequence
from typing import Any

from gpuexp.errors import ConfigError, UnsupportedError
from gpuexp.results.scaling import OF_RANKS
from gpuexp.results.stored import Option
from gpuexp.support.keys import at_least, between, key, not_blank, one_of
from gpuexp.support.torchrun import torchrun_position
from gpuexp.workloads.attention import SDPA_BACK_ENDS
from gpuexp.workloads.model import findings
from gpuexp.workloads.model.metrics import OF_MODELS
from gpuexp.workloads.model.sources import HF, LIBRARY_MODULES, OWN, normalized_source, split_source
from gpuexp.workloads.spec import BuiltInWorkload, Ranks, Size, WorkloadSpec, rules_in

_OF_TRANSFORMERS = ("flash_attention_2", "flash_attention_3", "flex_attention")
_COMPILE_MODES = ("default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")
MODES_WITH_GRAPHS = ("reduce-overhead", "max-autotune")
_TRAINING_DEFAULTS = {"mixed_precision": True, "optimizer": "adamw", "checkpointing": False}
SIZES: dict[str, Size | None] = {
    "tokens": Size(
        "A sequence's length, or the context's for decode and the prompt's for generate"
    ),
    "new_tokens": Size("For generate, the tokens that follow each prompt"),
    "target_tokens": Size("The decoder's length in an encoder-decoder model; null is tokens"),
    "image": Size("An image's side in pixels; null is the model's own"),
    "audio_s": Size("Seconds of sound, for a model that takes any length; null is 10"),
}


class Model(BuiltInWorkload):
    findings = rules_in(findings)

    source: str | None = key(
        "hf:NAME, timm:NAME, torchvision:NAME or module.function", not_blank, role="subject"
    )
    task: str = key(
        "forward, train, prefill, decode or generate",
        one_of("forward", "train", "prefill", "decode", "generate"),
        default="forward",
        role="job",
    )
    execution: str = key(
        "eager, compile or graph", one_of("eager", "compile", "graph"), default="eager"
    )
    compile_mode: str | None = key(
        "Under execution=compile, torch.compile's mode; null is default",
        one_of(*_COMPILE_MODES),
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
    cache: str | None = key(
        "For decode and generate: in_place, or transformers' static or dynamic; null is in_place",
        one_of("in_place", "static", "dynamic"),
        follows="task",
    )
    images: int | None = key("In each sequence of a vision-language model; null is 1", at_least(0))
    quantize: str | None = key(
        "fp8 or int8 for linear layers' weights and inputs, or int4 for their weights",
        one_of("fp8", "int8", "int4"),
    )
    channels_last: bool = key(
        "Keep images and convolutions' weights with their channels last", default=False
    )
    mixed_precision: bool | None = key(
        "In training at 16 bits, keep the weights in fp32 and use autocast; null is true",
        follows="task",
    )
    optimizer: str | None = key(
        "In training: adamw or sgd, both fused, adamw_unfused or none; null is adamw",
        one_of("adamw", "adamw_unfused", "sgd", "none"),
        follows="task",
    )
    checkpointing: bool | None = key(
        "In training, compute each block's activations again, to save memory; null is false",
        follows="task",
    )
    lora: int | None = key("Train adapters of this rank, and freeze all else", between(1, 65536))
    lora_targets: list[str] | None = key(
        "The layers that get adapters, as in [q_proj,v_proj]; null is all linear ones but the head"
    )
    parallel: str | None = key(
        "ddp, fsdp or tp. shape.batch is for each replica", one_of("ddp", "fsdp", "tp")
    )
    ranks: int | None = key(
        "Under workload.parallel; null is torchrun's, else every GPU, and 2 at least",
        between(1, 65536),
        is_open=True,
    )
    one_rank: bool = key("Run rank 0 alone, with nothing sent", default=False)
    share_gpu: bool | None = key(
        "For testing: where GPUs are too few, ranks may share them; null is false"
    )
    revision: str | None = key("For hf:, a branch, a tag or a commit of the hub's", not_blank)
    trust_remote_code: bool = key("For hf:, run the code that comes with the model", default=False)

    @property
    def library(self) -> str:
        return split_source(self.source or "")[0]

    @property
    def is_training(self) -> bool:
        return self.task == "train"

    @property
    def generates(self) -> bool:
        return self.task in ("prefill", "decode", "generate")

    @property
    def decodes(self) -> bool:
        return self.task in ("decode", "generate")

    def lacks_task(self, why: str) -> UnsupportedError:
        return UnsupportedError(
            f"{self.source} has no task {self.task}, since {why}. "
            "Use workload.task=forward or train."
        )

    def spec(self) -> WorkloadSpec:
        return WorkloadSpec(
            sizes=SIZES,
            metrics=[*OF_MODELS, *OF_RANKS],
            incidental_keys=["trust_remote_code"],
            functions={"source": self.source} if self.source and self.library == OWN else {},
            # Optimizers import the compiler too.
            preload=[
                "torch._dynamo",
                *LIBRARY_MODULES.get(self.library, ()),
                *["peft"] * bool(self.lora),
            ],
            conditions=self._conditions(),
            remedies=self._remedies(),
            # A compiler's caches and a graph's memory would reach the next point.
            needs_own_process=self.execution != "eager" or bool(self.quantize or self.parallel),
            ranks=Ranks(self.ranks, bool(self.share_gpu))
            if self.parallel and not self.one_rank
            else None,
        )

    def cases(self, folders: Sequence[str]) -> list[Option]:
        """Drops the keys that do not apply, so that sweeping them does not repeat the point."""
        unused = [] if self.task == "train" else list(_TRAINING_DEFAULTS)
        unused += [] if self.execution == "compile" else ["compile_mode"]
        unused += [] if self.decodes else ["cache"]
        return [{name: None for name in unused if getattr(self, name) is not None}]

    def complete(self, folders: Sequence[str], typed: Option | None, back_to_back: bool) -> Option:
        if self.source is None:
            raise ConfigError(
                "workload=model needs workload.source: hf:NAME, timm:NAME, torchvision:NAME, or "
                "module.function. Try workload.source=hf:openai-community/gpt2."
            )
        self._require_ranks_fit()
        if self.lora_targets and not self.lora:
            raise ConfigError("workload.lora_targets needs a rank, such as workload.lora=16.")
        defaults: Option = dict(_TRAINING_DEFAULTS) if self.task == "train" else {}
        if self.execution == "compile":
            defaults = defaults | {"compile_mode": "default"}
        chosen = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        return chosen | {"source": normalized_source(self.source)}

    def _require_ranks_fit(self) -> None:
        position, choices = torchrun_position(), "Set workload.parallel=ddp, fsdp or tp"
        if self.one_rank and not (self.parallel and self.ranks):
            raise ConfigError(
                f"workload.one_rank needs the whole job. {choices}, and workload.ranks."
            )
        if not self.parallel and (self.ranks or 1) > 1:
            raise ConfigError(f"workload.ranks={self.ranks} needs a way to use them. {choices}.")
        if position and position.size > 1 and (self.one_rank or not self.parallel):
            raise ConfigError(
                f"Under torchrun, each of the {position.size} processes would run a sweep of its "
                f"own. {choices}{', without workload.one_rank' * self.one_rank}."
            )

    def _conditions(self) -> dict[str, tuple[str, str]]:
        phrases: dict[str, tuple[str, Any]] = {
            "source": ("{}", self.source),
            "task": ("{}", self.task),
            "execution": ("{}", self.execution),
            "compile_mode": ("mode {}", self.compile_mode != "default" and self.compile_mode),
            "weights": ("{} weights", self.library != OWN and self.weights),
            **{f"config.{name}": (f"{name}={{}}", str(v)) for name, v in self.config.items()},
            "attention": ("{} attention", self.attention != "auto" and self.attention),
            "cache": ("{} KV cache", self.cache and self.cache.replace("_", "-")),
            "quantize": ("quantized to {}", self.quantize),
            "lora": ("LoRA of rank {}", self.lora and str(self.lora)),
            "parallel": ("{}", self.parallel),
            "one_rank": ("rank 0 of {}", self.one_rank and str(self.ranks)),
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

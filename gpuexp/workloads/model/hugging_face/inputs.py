"""Makes the inputs and the labels of a model, from its class and its config."""

import inspect
from typing import Any

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.workloads.base import Context
from gpuexp.workloads.model import Model, losses
from gpuexp.workloads.model.hugging_face.configs import classes_for
from gpuexp.workloads.model.loaded import LoadedModel, weight_dtype

_GPU_TOKENS, _CPU_TOKENS = 1024, 128
_GPU_NEW_TOKENS, _CPU_NEW_TOKENS = 64, 8
_DEFAULT_SIDE_PX, _DEFAULT_AUDIO_S, _SAMPLES_PER_S = 224, 10, 16_000
# As BERT was trained.
_MASKED_SHARE = 0.15
_IGNORED_LABEL = -100
_LETTERS_PER_S = 10


def has_head(model: Any, *heads: str) -> bool:
    names = {cls.__name__ for cls in type(model).__mro__}
    return any(name in names for head in heads for name in classes_for(head).values())


def is_causal(model: Any) -> bool:
    """Also checks the class's name, since transformers does not list models with remote code."""
    named = type(model).__name__.endswith("ForCausalLM")
    is_listed = has_head(model, "CAUSAL_LM", "IMAGE_TEXT_TO_TEXT")
    return (named or is_listed) and "decoder_input_ids" not in parameters_of(model)


def has_images_in_text(model: Any) -> bool:
    """Unlike a model that has a tower for each, as CLIP does."""
    marks_images = is_causal(model) or hasattr(model.config, "image_token_id")
    return hasattr(model.config, "vision_config") and marks_images


def parameters_of(model: Any) -> set[str]:
    return set(inspect.signature(model.forward).parameters)


def new_tokens_of(context: Context) -> int:
    return context.size("new_tokens", _GPU_NEW_TOKENS, _CPU_NEW_TOKENS)


class Inputs:
    """Resolves and checks the sizes first, for which `model` may be on the meta device."""

    def __init__(self, model: Any, keys: Model, context: Context) -> None:
        self._model, self._keys, self._context = model, keys, context
        self._config, self._parameters = model.config, parameters_of(model)
        self._names = self._input_names()
        self.sizes = {"batch": context.size("batch", 1)}
        has_decoder = "decoder_input_ids" in self._parameters
        # After an encoder, generation starts from one token.
        prompt = 1 if keys.task == "generate" else None
        if "input_ids" in self._names:
            self.sizes["tokens"] = self._length("tokens", None, for_decoder=False)
            if has_decoder:
                default = prompt or self.sizes["tokens"]
                self.sizes["target_tokens"] = self._length("target_tokens", default, True)
        elif has_decoder:
            self.sizes["tokens"] = self._length("tokens", prompt, for_decoder=True)
        if "pixel_values" in self._names:
            parts = (getattr(self._config, name, None) for name in ("vision_config", "encoder"))
            self._vision_config = next(filter(None, parts), self._config)
            side = getattr(self._vision_config, "image_size", None) or _DEFAULT_SIDE_PX
            self._default_side = side if isinstance(side, int) else side[0]
            self.sizes["image"] = context.size("image", self._default_side)
        if "input_values" in self._names:
            self.sizes["audio_s"] = context.size("audio_s", _DEFAULT_AUDIO_S)

    def _input_names(self) -> list[str]:
        main, config = self._model.main_input_name, self._config
        names = [main] if isinstance(main, str) else list(main)
        takes_both = {"input_ids", "pixel_values"} <= self._parameters
        if takes_both and hasattr(config, "vision_config") and not has_images_in_text(self._model):
            return ["input_ids", "pixel_values"]  # as CLIP does
        can_make = {
            "input_ids": True,
            "pixel_values": not hasattr(config, "num_frames"),
            "input_values": hasattr(config, "conv_stride"),
            "input_features": hasattr(config, "num_mel_bins")
            and hasattr(config, "max_source_positions"),
        }
        for name in (name for name in names if not can_make.get(name)):
            raise UnsupportedError(
                f"gpuexp cannot make the {name} of {type(self._model).__name__}. Return the model "
                "and its inputs from a function, and name that as workload.source."
            )
        return names

    def _length(self, size: str, default: int | None, for_decoder: bool) -> int:
        default = default or (_GPU_TOKENS if self._context.on_gpu else _CPU_TOKENS)
        text = self._config.get_text_config(decoder=for_decoder or None)
        keys = ["max_target_positions"] * for_decoder + ["max_position_embeddings"]
        key = next((key for key in keys if (getattr(text, key, None) or 0) > 0), None)
        if key is None:  # its positions are relative
            return self._context.size(size, default)
        reserved = self._reserved_positions()
        grows = self._keys.task == "generate" and (for_decoder or is_causal(self._model))
        later = new_tokens_of(self._context) - 1 if grows else 0
        reserved += later
        positions = getattr(text, key) - reserved
        if (length := self._context.size(size, max(1, min(default, positions)))) > positions:
            part = next((f"{n}." for n, value in vars(self._config).items() if value is text), "")
            more = f", or more with workload.config.{part}{key}={length + reserved}"
            raise UnsupportedError(
                f"shape.{size}={length} is more than the {positions} positions of "
                f"{self._keys.source}{' that shape.new_tokens leaves' * bool(later)}. "
                "Use at most that"
                f"{more if self._keys.weights == 'random' else ''}."
            )
        return length

    def _reserved_positions(self) -> int:
        """Models like RoBERTa number their positions from after the padding token."""
        for name, module in self._model.named_modules():
            padding = getattr(module, "padding_idx", None)
            if name.endswith("embeddings.position_embeddings") and padding is not None:
                return int(padding) + 1
        return 0

    def attach_to(self, model: Any) -> LoadedModel:
        batch, tokens = self.sizes["batch"], self.sizes.get("tokens")
        kwargs = {name: self._make_input(name) for name in self._names}
        if "decoder_input_ids" in self._parameters:
            length = self.sizes.get("target_tokens") or self.sizes["tokens"]
            kwargs["decoder_input_ids"] = self._token_ids(length, for_decoder=True)
        loaded = LoadedModel(
            model, kwargs=kwargs, sizes=self.sizes, items=batch, tokens=tokens and batch * tokens
        )
        if "use_cache" in self._parameters or model.can_generate():
            loaded.kwargs["use_cache"] = False
        is_resized = "image" in self.sizes and self.sizes["image"] != self._default_side
        if is_resized and "interpolate_pos_encoding" in self._parameters:
            loaded.kwargs["interpolate_pos_encoding"] = True
        if self._keys.is_training:
            if (labels := self._labels(kwargs)) is not None:
                loaded.kwargs["labels"], loaded.loss = labels, losses.BUILT_IN_LOSS
            elif "Classification" in type(model).__name__:
                entropy = losses.cross_entropy()
                loaded.loss = losses.Loss(entropy.name, lambda out: entropy.of_output(out.logits))
        return loaded

    def _make_input(self, name: str) -> torch.Tensor:
        if name == "input_ids":
            return self._token_ids(self.sizes["tokens"], for_decoder=False)
        if name == "pixel_values":
            side = self.sizes["image"]
            sizes = [getattr(self._vision_config, "num_channels", 3), side, side]
        elif name == "input_values":
            sizes = [self.sizes["audio_s"] * _SAMPLES_PER_S]
        else:  # the encoder has a stride of 2, so each position takes two frames
            sizes = [self._config.num_mel_bins, 2 * self._config.max_source_positions]
        dtype = weight_dtype(self._keys, self._context)
        return self._context.input(self.sizes["batch"], *sizes, dtype=dtype)

    def _token_ids(self, length: int, for_decoder: bool) -> torch.Tensor:
        """Without padding, which a model may skip. Each sequence ends once, as BART requires."""
        text = self._config.get_text_config(decoder=for_decoder or None)
        size = self.sizes["batch"], length
        ids = torch.randint(text.vocab_size, size, device=self._context.device)
        pad, end = (getattr(text, f"{name}_token_id", None) for name in ("pad", "eos"))
        special = [token for token in (pad, end) if isinstance(token, int)]
        for token in special:
            ids[ids == token] = min(set(range(len(special) + 1)) - set(special))
        if "ForSequenceClassification" in type(self._model).__name__ and isinstance(end, int):
            ids[:, -1] = end
        return ids

    def _labels(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor | None:
        """The labels for the model's built-in loss, or None if that is not used."""
        model = self._model
        if "decoder_input_ids" in inputs and model.can_generate():
            return self._token_ids(inputs["decoder_input_ids"].shape[1], for_decoder=True)
        if is_causal(model):
            return inputs["input_ids"]
        if has_head(model, "MASKED_LM"):
            labels = self._token_ids(self.sizes["tokens"], for_decoder=False)
            is_ignored = torch.rand(labels.shape, device=labels.device) > _MASKED_SHARE
            is_ignored[:, 0] = False  # a loss over no token is NaN
            return labels.masked_fill(is_ignored, _IGNORED_LABEL)
        if has_head(model, "CTC") and "audio_s" in self.sizes:
            return self._token_ids(self.sizes["audio_s"] * _LETTERS_PER_S, for_decoder=False)
        return None

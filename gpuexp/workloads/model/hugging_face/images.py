"""Puts images into the sequences of a vision-language model."""

from collections.abc import Iterator
from typing import Any

import torch

from gpuexp.counting.call import tensors_in
from gpuexp.errors import UnsupportedError
from gpuexp.support.words import gist
from gpuexp.workloads.base import Context
from gpuexp.workloads.model import Model
from gpuexp.workloads.model.hugging_face.inputs import has_images_in_text, parameters_of
from gpuexp.workloads.model.loaded import LoadedModel

# For a model that takes images of any size.
_DEFAULT_SIDE_PX = 448
_TYPE_NAMES = ("mm_token_type_ids", "token_type_ids")


@torch.no_grad()
def add_images(loaded: LoadedModel, keys: Model, context: Context) -> None:
    """A sequence keeps its length, and starts with its images. Decode finds them in its cache."""
    model: Any = loaded.module
    if not has_images_in_text(model):
        if keys.images:
            raise UnsupportedError(
                f"{keys.source} takes no images in its text. Drop workload.images."
            )
        return
    if keys.images == 0 or keys.task == "decode":
        return
    own_side = getattr(model.config.vision_config, "image_size", None) or _DEFAULT_SIDE_PX
    side = context.size("image", own_side if isinstance(own_side, int) else own_side[0])
    try:
        marker = int(model.config.image_token_id)
        image, image_tokens = _one_image(model, side, context)
    except Exception as error:  # each family has inputs of its own
        why = f"gpuexp cannot make its images ({gist(str(error)).rstrip('.')})"
        if keys.images or context.requested_shape.get("image"):
            raise UnsupportedError(f"{keys.source}: {why}. Try another shape.image.") from None
        loaded.info["why_text_only"] = why
        return
    count, ids = keys.images or 1, loaded.kwargs["input_ids"]
    # Each image follows a token of text, which tells it from the one before.
    if (needed := count * (image_tokens + 1) + 1) > ids.shape[1]:
        raise UnsupportedError(
            f"The images of {keys.source} take {count * image_tokens} of a sequence's tokens. Use "
            f"shape.tokens={needed} or more, or workload.images=0 for text alone."
        )
    for name, token in vars(model.config).items():
        if name.endswith(("_token_id", "_token_index")) and isinstance(token, int):
            ids[ids == token] = ids.median()
    for start in range(1, needed - 1, image_tokens + 1):
        ids[:, start : start + image_tokens] = marker
    for name, one in image.items():
        batch = one.repeat(len(ids) * count, *[1] * (one.ndim - 1))
        loaded.kwargs[name] = (
            context.input(*batch.shape, dtype=one.dtype) if name == "pixel_values" else batch
        )
    if name := next((name for name in _TYPE_NAMES if name in parameters_of(model)), ""):
        loaded.kwargs[name] = (ids == marker).long()
    if "labels" in loaded.kwargs:
        loaded.kwargs["labels"] = ids.masked_fill(ids == marker, -100)
    loaded.sizes["image"], loaded.info["image_tokens"] = side, count * image_tokens
    loaded.chosen["images"] = count


def _one_image(model: Any, side: int, context: Context) -> tuple[dict[str, torch.Tensor], int]:
    """The first form of an image that the model takes, and the number of tokens that it becomes."""
    errors = []
    for image in _forms(model, side, context):
        try:
            output = model.get_image_features(**image)
        except Exception as error:
            errors.append(error)
            continue
        features = getattr(output, "pooler_output", output)
        return image, sum(one.shape[:-1].numel() for one in tensors_in(features))
    raise errors[0]


def _forms(model: Any, side: int, context: Context) -> Iterator[dict[str, torch.Tensor]]:
    vision, parameters = model.config.vision_config, parameters_of(model)

    def pixels(*sizes: int) -> dict[str, torch.Tensor]:
        return {"pixel_values": context.input(*sizes, dtype=model.dtype)}

    def sizes(name: str, *values: int) -> dict[str, torch.Tensor]:
        return {name: torch.tensor([values], device=context.device)} if name in parameters else {}

    if "image_grid_thw" in parameters:  # Qwen's models take a row for each patch
        across, depth = side // vision.patch_size, 3 * getattr(vision, "temporal_patch_size", 1)
        yield pixels(across**2, depth * vision.patch_size**2) | sizes(
            "image_grid_thw", 1, across, across
        )
    else:  # a whole image, or a list of tiles
        for leading in ((1,), (1, 1)):
            yield pixels(*leading, 3, side, side)
            yield pixels(*leading, 3, side, side) | sizes("image_sizes", side, side)

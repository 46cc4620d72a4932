"""Checks attention and its gradients against float64."""

import math
from collections.abc import Sequence

import torch

from gpuexp.workloads.closeness import CHUNK_ELEMENTS, check_close, require_finite


def visible(queries: torch.Tensor, keys: torch.Tensor, reach: int) -> torch.Tensor:
    """By their positions, whether each query sees each key."""
    return (keys <= queries[:, None]) & (keys > queries[:, None] - reach)


def check_attention(
    results: Sequence[torch.Tensor],
    inputs: Sequence[torch.Tensor],
    output_gradient: torch.Tensor | None,
    reach: int | None,
) -> float:
    """`results` is the output, and after it any gradients of Q, K and V.

    All must be finite. The last sequence's last head of keys is computed again, with its queries.
    """
    for tensor in results:
        require_finite(float(tensor.abs().max()), "Attention's output or a gradient")
    group = inputs[0].shape[1] // inputs[1].shape[1]

    def last_heads(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.detach()[-1, -group if tensor.shape[1] == inputs[0].shape[1] else -1 :]

    is_training = output_gradient is not None
    q, k, v = (last_heads(x).double().clone().requires_grad_(is_training) for x in inputs)
    positions, outputs = torch.arange(q.shape[1], device=q.device), []
    for rows in positions.split(max(1, CHUNK_ELEMENTS // (group * len(positions)))):
        scores = q[:, rows] @ k.mT / math.sqrt(q.shape[-1])
        if reach is not None:
            scores = scores.masked_fill(~visible(rows, positions, reach), -math.inf)
        output = scores.softmax(-1) @ v
        if output_gradient is not None:
            output.backward(last_heads(output_gradient)[:, rows].double())
        outputs.append(output.detach())
    # float32 may have run as TF32.
    dtype = results[0].dtype
    tolerance = 4 * (2**-10 if dtype == torch.float32 else max(torch.finfo(dtype).eps, 1e-12))
    output, *gradients = map(last_heads, results)
    error = check_close("Attention's output", [(output, torch.cat(outputs, 1))], tolerance)
    # As one vector, since under constant inputs two of the three are zero.
    pairs = zip(gradients, (x.grad for x in (q, k, v) if x.grad is not None), strict=True)
    return max(error, check_close("Attention's gradient", pairs, tolerance))

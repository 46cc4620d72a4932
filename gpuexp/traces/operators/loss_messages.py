"""The messages for losses, shared by a point's findings and by `gpuexp trace`."""

import math

from gpuexp.results.stored import Loss
from gpuexp.support.units import counted, format_seconds
from gpuexp.support.words import listed

# Any multiple of 16 bytes is aligned, but whole tiles are slightly faster.
_TILE = 64
# A smaller share of a step is no loss.
MIN_SHARE = 0.03
# The causes of a GPU's idle time, apart from launches.
OF_IDLE = ("data_starved", "slow_logging", "slow_host_code", "sync_in_step")


def aligned(size: int) -> int:
    multiple = _TILE if size > 8 * _TILE else 16
    return multiple * math.ceil(size / multiple)


def loss_message(loss: Loss, total_s: float, own_remedy: str = "") -> str:
    """What the loss costs, and what to do. `own_remedy` replaces the usual advice."""
    cost = f"{format_seconds(loss['time_s'], 2)} ({loss['time_s'] / total_s:.0%})"
    spent, count = format_seconds(loss["spent_s"]), loss["count"]
    names = listed([name.removeprefix("aten::") for name in loss["names"]])
    at = f", at {names}" if names else ""
    match loss["code"]:
        case "data_starved":
            fed = format_seconds(max(0, total_s - loss["time_s"]))
            text = f"The work waits {cost} for its data{at}. Fed at once, it would take about {fed}"
            remedy = "Give the loader more num_workers, or prepare the data beforehand."
        case "slow_logging":
            text = f"The work waits {cost} while the host prints or logs{at}"
            remedy = "Log less often."
        case "slow_host_code":
            text = f"The GPU is idle for {cost} while the host runs other code{at}"
            remedy = "Move that code to the GPU, to a loader's worker, or out of the step."
        case "launch_gaps":
            text = f"The GPU waits about {cost} for the launches of {counted(count, 'kernel')}"
            if names:  # a profiler slows the host, so a costly wait may look short under it
                text += f". The host also waits for the GPU ({names}), which may be the cause"
            wait = f", once it no longer waits at {loss['names'][0]}" if names else ""
            remedy = f"Capture the step as a CUDA graph{wait}, or give it fewer and larger kernels."
        case "sync_in_step":
            text = (
                f"The step's host code has {counted(count, 'wait')} for the GPU ({names}). That "
                f"leaves the GPU idle for up to {cost}"
            )
            remedy = "Keep those values on the GPU, or read them after the step."
        case "misaligned_size":
            text = (
                f"The matrix size {loss['size']:,} misses the tensor cores' 16-byte alignment. "
                f"That costs about {cost} in {counted(count, 'matmul')} of {spent}"
            )
            remedy = f"Pad it to {aligned(loss['size'])}."
        case "unfused_chains":
            text = (
                f"{counted(count, 'call')} of memory-bound operators that follow each other, such "
                f"as {names}, take {spent}. Fusing them would save about {cost}"
            )
            remedy = "Try torch.compile."
        case _:
            how = "uses torch's math back end" if names else "runs as separate operators"
            text = f"Attention {how}, and takes {spent}. A fused kernel would save about {cost}"
            remedy = "Call torch's scaled_dot_product_attention."
            if names:
                remedy = "torch has none for this dtype, mask, dropout or head size on this device."
    return f"{text}. {own_remedy or remedy}"

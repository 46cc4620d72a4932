import torch
import triton
import triton.language as tl


@triton.jit
def rms_norm_kernel(x, weight, out, width, BLOCK: tl.constexpr):
    start, columns = tl.program_id(0).to(tl.int64) * width, tl.arange(0, BLOCK)
    squares = tl.zeros([BLOCK], tl.float32)
    for offset in range(0, width, BLOCK):
        inside = offset + columns < width
        values = tl.load(x + start + offset + columns, inside, other=0).to(tl.float32)
        squares += values * values
    scale = tl.rsqrt(tl.sum(squares) / width + 1e-6)
    for offset in range(0, width, BLOCK):
        inside = offset + columns < width
        values = tl.load(x + start + offset + columns, inside).to(tl.float32)
        gains = tl.load(weight + offset + columns, inside).to(tl.float32)
        tl.store(out + start + offset + columns, values * scale * gains, inside)


def rms_norm(x, weight, block=1024, warps=4):
    out = torch.empty_like(x)
    rms_norm_kernel[(len(x),)](x, weight, out, x.shape[1], BLOCK=block, num_warps=warps)
    return out

import torch
import triton
import triton.language as tl


@triton.jit
def twice(x, out, length, BLOCK: tl.constexpr, HANGS: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    if HANGS:
        while tl.load(x, volatile=True) < 2:
            tl.store(out, 0.0)
    tl.store(out + places, 2 * tl.load(x + places, places < length), places < length)


class ModelNew(torch.nn.Module):
    def __init__(self, block=1024, hangs=False):
        super().__init__()
        self.block, self.hangs = block, hangs

    def forward(self, x):
        out = torch.empty_like(x)
        twice[(triton.cdiv(len(x), self.block),)](x, out, len(x), self.block, self.hangs)
        return out

"""Models as a user's functions give them, for the tests of workload=model and of explain."""

from functools import partial

import torch
from torch import nn
from torch.nn.functional import cross_entropy


def mlp(batch=4, width=64):
    blocks = [nn.Sequential(nn.Linear(width, width), nn.GELU()) for _ in range(3)]
    return nn.Sequential(*blocks), torch.randn(batch, width)


def encoder(batch, tokens=16):
    layer = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
    module = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
    return module, {"src": torch.randn(batch, tokens, 64)}, lambda output: output.mean()


class Wrapped(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.layer, self.function = nn.Linear(8, 8), function

    def forward(self, x):
        return self.function(self.layer(x))


class Experts(nn.Module):
    """Each of eight is called, but all tokens go to the first."""

    def __init__(self):
        super().__init__()
        self.experts = nn.ModuleList(nn.Linear(64, 64, bias=False) for _ in range(8))

    def forward(self, x):
        shares = x.split([len(x), *[0] * 7])
        return torch.cat([expert(own) for expert, own in zip(self.experts, shares, strict=True)])


def idle_experts():
    return Experts(), torch.randn(4, 64)


def diverging():
    return Wrapped(lambda x: x / 0), torch.randn(2, 8)


def steep():
    """In fp16 its gradients overflow, until the loss scaler has come down."""
    return Wrapped(lambda x: x * 30), torch.randn(2, 8)


def with_a_break():
    def two_parts(x):
        torch._dynamo.graph_break()
        return x.relu()

    return Wrapped(two_parts), torch.randn(2, 8)


def changing():
    """Its graph depends on a text that changes after the warm-up."""
    module = Wrapped(lambda x: x.relu() if module.mood == "calm" else x.neg())
    module.mood, calls = "calm", []

    @torch.compiler.disable
    def count(*_):
        calls.append(None)
        module.mood = "calm" if len(calls) < 5 else "wild"

    module.register_forward_pre_hook(count)
    return module, torch.randn(2, 8)


def needs_memory(batch):
    if batch > 2:
        raise torch.OutOfMemoryError("CUDA out of memory.")
    return mlp(batch)


def without_inputs():
    return nn.Linear(2, 2)


def chain(device, dtype):
    x = torch.randn(2**26 if device.type == "cuda" else 2**18, device=device, dtype=dtype)
    return lambda: ((x * 2 + 1).tanh() * x).sigmoid()


def attention_by_hand(device, dtype):
    q, k, v = torch.randn(
        3, 4, 4096 if device.type == "cuda" else 512, 16, device=device, dtype=dtype
    )
    return lambda: (q @ k.mT / 4).softmax(-1) @ v


def waiting(device, dtype):
    x = torch.randn(2048, 2048, device=device, dtype=dtype)
    return lambda: [(x @ x).sum().item() for _ in range(4)]


def two_joins(device, dtype):
    long, short = torch.ones(1000, device=device), torch.ones(10, device=device)
    return lambda: (torch.cat([long, long]), torch.stack([short, short]))


class Fp8Layer(nn.Module):
    def __init__(self):
        super().__init__()
        weight = torch.randn(1024, 1024).to(torch.float8_e4m3fn)
        self.weight = nn.Parameter(weight, requires_grad=False)

    def forward(self, x):
        return x @ self.weight.to(x.dtype).T


def fp8_layer():
    return Fp8Layer(), torch.randn(32, 1024)


def quantized_by_torchao():
    from torchao.quantization import Int8WeightOnlyConfig, quantize_

    layer = nn.Linear(256, 256, bias=False, dtype=torch.bfloat16)
    quantize_(layer, Int8WeightOnlyConfig(set_inductor_config=False))
    return layer, torch.randn(4, 256)


def frozen_trunk():
    trunk = nn.Linear(64, 64, bias=False, dtype=torch.bfloat16).requires_grad_(False)
    return nn.Sequential(trunk, nn.Linear(64, 8, bias=False)), torch.randn(4, 64)


def one_part_of_a_batch():
    """Each rank takes its share of the same 8 rows. The loss is the whole batch's."""
    import torch.distributed as dist

    module, rows = mlp(batch=8)
    rank, size = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)

    def loss(output):
        own = (100 * output).square().mean()
        whole = own.detach().clone() / size
        if size > 1:
            dist.all_reduce(whole)
        return own + (whole - own.detach())

    return module, rows.chunk(size)[rank], loss


def classifier():
    """Its norm and its labels both need the whole batch."""
    layers, labels = (nn.Linear(16, 16), nn.BatchNorm1d(16)), torch.randint(16, (4,))
    return nn.Sequential(*layers), torch.randn(4, 16), partial(cross_entropy, target=labels)

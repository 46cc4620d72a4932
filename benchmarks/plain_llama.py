"""Llama-3.1-8B with nothing of gpuexp: decoding in plain torch, and LoRA training with peft.

python benchmarks/plain_llama.py

For each batch, and then for LoRA, it prints the seconds of a step and the peak memory in bytes.
"""

import time

import torch
from torch.nn import functional

LAYERS, WIDTH, INNER, HEADS, GROUPS, HEAD, WORDS = 32, 4096, 14336, 32, 8, 128, 128256
TOKENS, RANK, BATCHES = 2048, 16, (1, 16, 64)


def seconds_per_step(step, settle_s=1.2, window_s=1.5):
    for least_s in (settle_s, window_s):
        torch.cuda.synchronize()
        start_s, calls = time.perf_counter(), 0
        while time.perf_counter() - start_s < least_s:
            step()
            calls += 1
            if calls % 8 == 0:  # or the host would queue far more than the window
                torch.cuda.synchronize()
        torch.cuda.synchronize()
    return (time.perf_counter() - start_s) / calls


def normal(*sizes, scale=1.0):
    return torch.randn(sizes, dtype=torch.bfloat16).mul_(scale)


def norm(x, weight):
    wide = x.float()
    return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-5)).to(x.dtype) * weight


def rotated(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


@torch.no_grad()
def decode():
    narrow = GROUPS * HEAD
    sizes = [(WIDTH, WIDTH), (narrow, WIDTH), (narrow, WIDTH), (WIDTH, WIDTH)]
    sizes += [(INNER, WIDTH), (INNER, WIDTH), (WIDTH, INNER)]
    layers = [[normal(*size, scale=0.02) for size in sizes] for _ in range(LAYERS)]
    table, head = normal(WORDS, WIDTH, scale=0.02), normal(WORDS, WIDTH, scale=0.02)
    gain, angles = torch.ones(WIDTH, dtype=torch.bfloat16), normal(HEAD // 2).repeat(2)
    cos, sin = angles.cos(), angles.sin()

    def step(ids, cache):
        x = table[ids]
        for (q, k, v, o, gate, up, down), (keys, values) in zip(layers, cache, strict=True):
            normed = norm(x, gain)
            query, key, value = ((normed @ w.T).view(len(x), -1, 1, HEAD) for w in (q, k, v))
            keys[:, :, -1:], values[:, :, -1:] = rotated(key, cos, sin), value
            query = rotated(query, cos, sin)
            seen = functional.scaled_dot_product_attention(query, keys, values, enable_gqa=True)
            x = x + seen.reshape(len(x), WIDTH) @ o.T
            normed = norm(x, gain)
            x = x + (functional.silu(normed @ gate.T) * (normed @ up.T)) @ down.T
        return norm(x, gain) @ head.T

    for batch in BATCHES:
        given = torch.randint(WORDS, (batch,)), normal(LAYERS, 2, batch, GROUPS, TOKENS, HEAD)
        step(*given)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            step(*given)
        print(seconds_per_step(graph.replay), torch.cuda.max_memory_allocated(), flush=True)


def lora():
    import peft
    import transformers

    config = transformers.LlamaConfig(
        vocab_size=WORDS, intermediate_size=INNER, num_key_value_heads=GROUPS, use_cache=False
    )
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model = peft.get_peft_model(model, peft.LoraConfig(r=RANK, target_modules="all-linear"))
    ids = torch.randint(WORDS, (1, TOKENS))
    torch.set_default_device(None)  # it slows every call of torch
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, 1e-5, fused=True)

    def step():
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(input_ids=ids, labels=ids).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    model.train()
    step()
    print(seconds_per_step(step, window_s=2), torch.cuda.max_memory_allocated())


if __name__ == "__main__":
    torch.set_default_device("cuda")
    decode()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    lora()

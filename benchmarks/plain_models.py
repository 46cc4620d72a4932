"""The steps of models.yaml as a careful person would write them. Only the sizes are gpuexp's."""

import time
from pathlib import Path

import torch
import transformers
import yaml
from torch.nn import functional

SIZES = Path(__file__).parents[1] / "gpuexp/workloads/model/hugging_face/known_models.yaml"
SETTLE_S, WINDOW_S = 1.5, 2.0
# One stall of the host can add several percent to a window, so there are three.
WINDOWS = 3


def built(config):
    option = config["workload"]
    library, _, name = option["source"].partition(":")
    dtype = torch.float32 if option["task"] == "train" else torch.bfloat16
    if library == "torchvision":
        import torchvision

        model = torchvision.models.get_model(name).to(dtype)
        return model.to(memory_format=torch.channels_last), dtype
    sizes = yaml.safe_load(SIZES.read_text())[name]
    settings = transformers.AutoConfig.for_model(**sizes | option["config"])
    return getattr(transformers, settings.architectures[0])._from_config(
        settings, dtype=dtype
    ), dtype


def forward_of(model, dtype, shape, is_training):
    """A function that returns the loss, or outside training the output."""
    batch, kind = shape["batch"], getattr(getattr(model, "config", None), "model_type", "resnet")
    if kind in ("resnet", "vit"):
        images = torch.randn(batch, 3, shape["image"], shape["image"], dtype=dtype)
        if kind == "resnet":
            images = images.to(memory_format=torch.channels_last)
        labels = torch.randint(1000, (batch,))

        def classify():
            output = model(images)
            scores = getattr(output, "logits", output)
            return functional.cross_entropy(scores, labels) if is_training else scores

        return classify
    ids = torch.randint(2, model.config.vocab_size, (batch, shape["tokens"]))
    inputs = {"input_ids": ids, "use_cache": False}
    if kind == "whisper":
        inputs = {"input_features": torch.randn(batch, 80, 3000, dtype=dtype), "use_cache": False}
    if kind in ("t5", "whisper"):
        inputs["decoder_input_ids"] = ids
    if kind == "llama":
        inputs |= {"use_cache": True, "logits_to_keep": 1}
    if not is_training:
        return lambda: model(**inputs)
    labels = ids.masked_fill(torch.rand(ids.shape) > 0.15, -100) if kind == "bert" else ids
    return lambda: model(**inputs, labels=labels).loss


def decoding(model, shape):
    length = shape["tokens"]
    ids = torch.randint(model.config.vocab_size, (shape["batch"], length))
    cache = transformers.StaticCache(config=model.config, max_cache_len=length)
    with torch.no_grad():
        model(ids[:, :-1], past_key_values=cache, logits_to_keep=1)
    last, positions = ids[:, -1:].clone(), torch.full((shape["batch"], 1), length - 1)
    counters = [layer.cumulative_length for layer in cache.layers]
    starts = [counter.clone() for counter in counters]

    def step():
        torch._foreach_copy_(counters, starts)
        return model(last, past_key_values=cache, position_ids=positions)

    return step


def step_of(config, device):
    task, shape = config["workload"]["task"], config["shape"]
    with torch.device(device):
        model, dtype = built(config)
        model.train(task == "train")
        if task == "decode":
            return torch.no_grad()(decoding(model, shape))
        forward = forward_of(model, dtype, shape, task == "train")
    if task != "train":
        return torch.no_grad()(forward)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)

    def train():
        with torch.autocast(device, torch.bfloat16):
            loss = forward()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return train


def seconds_per_step(config):
    """In each window."""
    step = step_of(config, "cuda")
    for _ in range(3):
        step()
    if config["workload"]["execution"] == "graph":
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            step()
        kept, step = step, graph.replay  # noqa: F841 (the graph reads that function's tensors)
    loop(step, SETTLE_S)
    return [loop(step, WINDOW_S) for _ in range(WINDOWS)]


def loop(step, least_s):
    torch.cuda.synchronize()
    start_s, calls = time.perf_counter(), 0
    while time.perf_counter() - start_s < least_s:
        step()
        calls += 1
    torch.cuda.synchronize()
    return (time.perf_counter() - start_s) / calls

"""What the hooks of `workload=program` add to a step that the host bounds.

python benchmarks/step_hooks.py optimizer   # training steps
python benchmarks/step_hooks.py forward     # inference

A busy host moves one process against another by more than the hooks could. So one process runs
a Llama of many tiny layers, where they cost most, and puts them on and off every few steps.
That overstates their cost, since a report that falls due while they are off is still written.
"""

import math
import random
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

import torch
from scipy import stats
from torch.utils.data import DataLoader
from transformers import LlamaConfig, LlamaForCausalLM

from gpuexp.traces.injected.gpuexp_capture import FORWARD, OPTIMIZER, REPORTS_FILE
from gpuexp.traces.injected.gpuexp_capture.steps import StepFinder

PAIRS, STEPS = 1000, 8
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
HOOKED = (
    (torch.nn.Module, "__call__"),
    (torch.utils.data.dataloader._BaseDataLoaderIter, "__next__"),
    (torch.optim.AdamW, "step"),
)


def methods():
    return [getattr(owner, name) for owner, name in HOOKED]


def training(model):
    optimizer = torch.optim.AdamW(model.parameters())
    while True:
        for batch in DataLoader(torch.randint(512, (1000, 32))):
            batch = batch.to(DEVICE)
            loss = model(input_ids=batch, labels=batch).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            yield loss.item()


@torch.inference_mode()
def inference(model):
    token = torch.randint(512, (1, 1), device=DEVICE)
    while True:
        token = model(input_ids=token).logits.argmax(-1)
        yield token.item()


def step_s(steps, arm):
    for (owner, name), method in zip(HOOKED, arm, strict=True):
        setattr(owner, name, method)
    start_s = time.perf_counter()
    for _ in range(STEPS):
        next(steps)
    return (time.perf_counter() - start_s) / STEPS


def main(folder, kind):
    torch.set_num_threads(1)
    sizes = {"vocab_size": 512, "hidden_size": 32, "intermediate_size": 64}
    config = LlamaConfig(**sizes, num_hidden_layers=12, num_attention_heads=2)
    steps = {OPTIMIZER: training, FORWARD: inference}[kind](LlamaForCausalLM(config).to(DEVICE))
    next(steps)
    arms = {"plain": methods()}
    (finder := StepFinder(folder, kind)).install()
    torch.optim.AdamW.step = finder._watched_step(torch.optim.AdamW.step)  # it already exists
    arms["hooked"] = methods()

    order = random.Random(0)
    pairs = [
        {name: step_s(steps, arms[name]) for name in order.sample(list(arms), 2)}
        for _ in range(PAIRS)
    ]
    finder._log.close()
    found = Path(folder, REPORTS_FILE).read_text().count('"step"')
    if found != (expected := PAIRS * STEPS):
        sys.exit(f"The hooks saw {found} steps, and were on for {expected}.")

    logs = [math.log(pair["hooked"] / pair["plain"]) for pair in pairs]
    low, high = map(math.expm1, stats.ttest_1samp(logs, 0).confidence_interval())
    print(f"A plain step on {DEVICE} takes {fmean(pair['plain'] for pair in pairs) * 1e3:.1f} ms.")
    print(f"The hooks add {math.expm1(fmean(logs)):+.2%}, from {low:+.2%} to {high:+.2%} (95%).")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder, sys.argv[1] if sys.argv[1:] else OPTIMIZER)

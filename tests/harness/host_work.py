"""Candidates for the sine of a tensor, each with the reason for which its whole call is charged."""

import time

import torch


def two_streams(x):
    with torch.cuda.stream(torch.cuda.Stream()):
        return x.sin()


def on_the_cpu(x):
    return x.cpu().sin().cuda()


def reads_a_value(x):
    return x.sin() if x.flatten()[0] < 1e9 else x


def waits(x):
    torch.cuda.current_stream().synchronize()
    return x.sin()


def sleeps(x):
    time.sleep(0.002)
    return x.sin()


HOST_WORK = {
    "plain": (torch.sin, None),
    "two_streams": (two_streams, None),
    "on_the_cpu": (on_the_cpu, "copies between the host and the GPU"),
    "reads_a_value": (reads_a_value, "copies between the host and the GPU"),
    "waits": (waits, "waits for the GPU within its call"),
    "sleeps": (sleeps, "spends more time on the host than its launches explain"),
}


def small_matrix(device, dtype):
    return [torch.randn(64, 64, device=device, dtype=dtype)]

"""Cards, builds of torch and bindings that no test machine has."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pynvml
import pytest
import torch

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.architectures import why_no_kernels
from gpuexp.hardware.cuda import device
from gpuexp.hardware.nvml import processes
from gpuexp.hardware.nvml.bindings import nvml
from gpuexp.hardware.peaks import compute_peak, peak_bandwidth_gb_s

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


@pytest.mark.parametrize(
    ("targets", "capability", "advice"),
    [
        (CUDA_13, (6, 0), "cu126"),
        (CUDA_13, (7, 0), "cu126"),
        (CUDA_13, (8, 9), None),
        (CUDA_13, (13, 0), None),
        (["sm_80", "sm_90a"], (12, 0), "newer CUDA"),
        (["sm_100a"], (10, 3), "newer CUDA"),
    ],
)
def test_which_cards_a_build_of_torch_can_use(targets, capability, advice):
    reason = why_no_kernels(targets, capability)
    assert advice in reason if advice else reason is None


def test_card_that_torch_lacks_kernels_for_is_refused_and_not_replaced_by_the_cpu(monkeypatch):
    card = SimpleNamespace(name="Tesla V100", major=7, minor=0, uuid="1")
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    answers = {"is_available": True, "device_count": 1, "current_device": 0}
    for name, answer in (
        answers | {"get_device_properties": card, "get_arch_list": CUDA_13}
    ).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    with pytest.raises(UnsupportedError, match=r"CUDA 13.0, cannot use the Tesla V100.*cu126"):
        device.select_device("auto")


def test_rocm_is_not_taken_for_a_machine_without_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(torch.version, "hip", "7.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    for name in ("auto", "cuda"):
        with pytest.raises(UnsupportedError, match="ROCm"):
            device.select_device(name)


@pytest.mark.parametrize(
    ("compute", "graphics", "busy", "competitors"),
    [
        (["python"], ["/usr/lib/xorg/Xorg", "/usr/bin/gnome-shell"], [], 0),
        (["python", "/usr/libexec/gnome-remote-desktop-daemon"], ["Xorg"], [], 0),
        (["python"], ["Xorg", "blender"], ["blender"], 1),
        (["python", "trainer"], ["Xorg"], [], 1),
    ],
)
def test_idle_desktop_does_not_share_the_gpu(monkeypatch, compute, graphics, busy, competitors):
    names = [*compute, *graphics]

    def listed(own):
        return lambda *_: [SimpleNamespace(pid=names.index(name), smUtil=60) for name in own]

    monkeypatch.setattr(pynvml, "nvmlDeviceGetComputeRunningProcesses", listed(compute))
    monkeypatch.setattr(pynvml, "nvmlDeviceGetGraphicsRunningProcesses", listed(graphics))
    monkeypatch.setattr(pynvml, "nvmlDeviceGetProcessUtilization", listed(busy))
    monkeypatch.setattr(pynvml, "nvmlSystemGetProcessName", names.__getitem__)
    assert processes.count_competitors(None) == competitors


def test_name_that_an_old_pynvml_lacks_comes_with_the_fix(monkeypatch):
    monkeypatch.setitem(sys.modules, "pynvml", SimpleNamespace())
    with pytest.raises(UnsupportedError, match="pip uninstall -y pynvml"):
        nvml.nvmlGpmSampleAlloc()


@pytest.mark.parametrize(
    ("name", "sms", "fp16_tflops", "gb_s"),
    [
        ("NVIDIA GH200 480GB", 132, 989.4, 4000),
        ("NVIDIA GH200 144G HBM3e", 132, 989.4, 4900),
        ("NVIDIA H200 NVL", 132, 835.5, 4800),
        ("NVIDIA GB200", 152, 2500, 8000),
        ("Tesla V100-PCIE-32GB", 80, 112, 900),
        ("NVIDIA A10G", 80, 70, 600),
        ("NVIDIA A40", 84, 149.7, 696),
        ("NVIDIA RTX A6000", 84, 154.8, 768),
        ("NVIDIA RTX PRO 6000 Blackwell Workstation Edition", 188, 503.8, 1792),
        ("NVIDIA GeForce RTX 3080", 68, 59.5, 760),
        ("NVIDIA GeForce RTX 3080", 70, 61.3, 912),
        ("Tesla P100-PCIE-16GB", 56, 9.3, 732),
    ],
)
def test_card_is_found_by_what_its_driver_reports(name, sms, fp16_tflops, gb_s):
    card = {"name": name, "sm_count": sms}
    assert compute_peak(card, "fp16", {}).tflops == fp16_tflops
    assert peak_bandwidth_gb_s(card, {}) == gb_s


def test_steps_own_child_does_not_share_the_gpu(monkeypatch):
    def listed(*pids):
        found = [SimpleNamespace(pid=pid) for pid in pids]
        monkeypatch.setattr(pynvml, "nvmlDeviceGetComputeRunningProcesses", lambda _: found)
        return processes.count_competitors(None, processes.Children(os.getpid()))

    monkeypatch.setattr(pynvml, "nvmlDeviceGetGraphicsRunningProcesses", lambda _: [])
    monkeypatch.setattr(pynvml, "nvmlSystemGetProcessName", lambda _: "python")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        assert listed(os.getpid(), child.pid) == 0
        assert listed(os.getpid(), child.pid, os.getppid()) == 1
        assert listed(-1, -2) == 1  # in another PID namespace, and the child has no CUDA context

"""Models from timm and torchvision, on a CPU."""

from importlib.util import find_spec

import pytest
import torch

from gpuexp.counting.observer import observe
from harness.in_process import model, refusal

pytestmark = pytest.mark.skipif(not find_spec("timm"), reason="make test-new-torch has timm")


@pytest.mark.parametrize("source", ["timm:resnet50", "torchvision:resnet50"])
def test_vision_libraries(source):
    assert model(source, "forward").metrics["flops"] == pytest.approx(8.2e9, rel=0.01)
    small = model(source, "train", "shape.batch=2", "shape.image=32", "workload.checkpointing=true")
    assert small.metrics["items_per_s"] == pytest.approx(2 / small.metrics["time_s"])
    assert "The nearest are resnet50" in refusal(f"{source}x", "forward")[1]
    assert "has no task decode" in refusal(source, "decode")[1]


def test_detector_has_the_count_that_torchvision_publishes():
    record = model("torchvision:ssdlite320_mobilenet_v3_large", "forward")
    assert record.metrics["flops"] == pytest.approx(2 * 0.583e9, rel=0.001)


def test_operators_on_boxes_add_nothing_and_a_deformable_convolution_is_unknown():
    from torchvision import ops

    image, boxes = torch.randn(1, 4, 8, 8, requires_grad=True), torch.tensor([[0.0, 1, 1, 6, 6]])

    def step():
        for pool in (ops.roi_align, ops.roi_pool, ops.ps_roi_align, ops.ps_roi_pool):
            pool(image, boxes, 2).sum().backward()
        ops.deform_conv2d(image, torch.zeros(1, 2, 8, 8), torch.ones(1, 4, 1, 1))

    unknown = observe(step, image.device).unknown
    assert unknown["flops"] == "There is no formula for torchvision::deform_conv2d."

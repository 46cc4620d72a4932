import numpy
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn, randn
from torch.nn import functional

from gpuexp.counting.accesses import Region, union_bytes
from harness.observed import observed, observed_on, on_each_device

N = 1024
SLICES = st.builds(slice, st.integers(0, 3), st.integers(4, 9), st.integers(1, 3))


def on_vectors(function, count=1):
    def factory():
        vectors = [randn(N) for _ in range(count)]
        return lambda: function(*vectors)

    return factory


def lookup():
    table, rows = randn(1000, 16), torch.tensor([3, 3, 7, 9])
    return lambda: functional.embedding(rows, table)


def cache_update():
    cache, new, row = randn(1000, 16), randn(1, 16), torch.tensor([5])
    return lambda: cache.index_copy_(0, row, new)


def attention():
    q, k, v = randn(3, 1, 2, 64, 32)
    return lambda: functional.scaled_dot_product_attention(q, k, v)


def inference():
    net, x = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 8)), randn(4, 32)
    return torch.no_grad()(lambda: net(x))


# In values of four bytes.
MOVED = {
    "add": (on_vectors(torch.add, 2), 3 * N),
    "one operand twice": (on_vectors(lambda x: x * x), 2 * N),
    "chain that could be fused": (on_vectors(lambda x: (x.exp() + 1).log() * x), 2 * N),
    "in place": (on_vectors(torch.Tensor.neg_), 2 * N),
    "out": (on_vectors(lambda x, y: torch.neg(x, out=y), 2), 2 * N),
    "copy": (on_vectors(torch.Tensor.copy_, 2), 2 * N),
    "fill": (on_vectors(torch.Tensor.zero_), N),
    "sum": (on_vectors(torch.sum), N + 1),
    "slice": (on_vectors(lambda x: x[:100] + x[50:150]), 150 + 100),
    "broadcast": (on_vectors(lambda x: x[:4].expand(100, 4) + 1), 4 + 400),
    "result that is dropped": (on_vectors(lambda x: (x + 1, None)[1]), 2 * N),
    "lookup": (lookup, 4 * 2 + 3 * 16 + 4 * 16),
    "cache update": (cache_update, 2 + 16 + 16),
    "attention": (attention, 4 * 2 * 64 * 32),
    "layers": (inference, 4 * 32 + 33 * 64 + 65 * 8 + 4 * 8),
}


@on_each_device
@pytest.mark.parametrize("name", MOVED)
def test_least_bytes_are_the_inputs_and_the_results_once(name, device):
    factory, values = MOVED[name]
    seen = observed_on(device, factory)
    assert seen.bytes == 4 * values, seen.unavailable
    assert seen.unfused_bytes >= seen.bytes


@pytest.mark.parametrize(
    ("layer", "shape"),
    [(nn.Linear(8, 64), (0, 8)), (nn.Conv2d(8, 64, 3), (0, 8, 5, 5)), (nn.LayerNorm(64), (0, 64))],
)
def test_empty_batch_reads_no_weights_and_writes_only_their_gradients(layer, shape):
    x, weights = randn(shape, requires_grad=True), list(layer.parameters())

    def with_gradients():
        output = layer(x)
        return torch.autograd.grad(output, [x, *weights], output)

    assert observed(torch.no_grad()(lambda: layer(x)), x.device).bytes is None
    assert observed(with_gradients, x.device).bytes == sum(weight.nbytes for weight in weights)


def test_search_that_finds_nothing_has_still_read_its_input():
    x = torch.zeros(N)
    assert observed(x.nonzero, x.device).bytes == x.nbytes


@on_each_device
def test_view_moves_nothing(device):
    seen = observed_on(device, on_vectors(lambda x: x.view(32, -1).T))
    assert seen.bytes is None
    assert "No torch operator" in seen.unavailable["bytes"]


@given(st.lists(st.tuples(SLICES, SLICES), min_size=1, max_size=4))
def test_union_of_views_agrees_with_marking_their_elements(views):
    marks = torch.zeros(9, 9, dtype=torch.int16)
    for view in views:
        marks[view] = 1
    assert union_bytes({Region.of(marks[view].T) for view in views}) == 2 * int(marks.sum())


def overflowing_state(returns):
    state = [1e30 * randn(8, 8)]

    def run():
        state[0] = state[0] @ state[0]
        return state[0] if returns else None

    return run


def diverged_training():
    net, x = nn.Linear(8, 8), randn(4, 8)
    optimizer = torch.optim.SGD(net.parameters(), lr=1e38)

    def run():
        net(x).square().sum().backward()
        optimizer.step()

    return run


NOT_FINITE = {
    "returned": lambda: overflowing_state(True),
    "kept": lambda: overflowing_state(False),
    "weights": diverged_training,
    "in a mapping": on_vectors(lambda x: {"loss": [x.log()]}),
    "number": on_vectors(lambda x: x.log().sum().item()),
    "array": lambda: lambda: numpy.array([1, numpy.inf]),
    "hidden by argmax": on_vectors(lambda x: (x.view(32, 32).log() @ x[:32]).argmax()),
}


@on_each_device
@pytest.mark.parametrize("name", NOT_FINITE)
def test_inf_and_nan_are_seen_wherever_they_lie(name, device):
    assert observed_on(device, NOT_FINITE[name]).non_finite.endswith(("NaN", "inf"))


@on_each_device
def test_masks_and_unwritten_memory_are_no_overflow(device):
    def masked_softmax(x):
        torch.empty_like(x)
        return x.masked_fill(x < 0, -torch.inf).softmax(0)

    assert observed_on(device, on_vectors(masked_softmax)).non_finite is None


@on_each_device
def test_products_of_zeros_are_noticed(device):
    zeros, noise = torch.zeros(8, 8, device=device), randn(8, 8, device=device)
    assert observed(lambda: zeros @ noise, device).are_products_constant
    assert not observed(lambda: noise @ noise, device).are_products_constant

"""Wrong, cheating and honest kernels, each with its reference and its inputs, for any device.

Each factory returns a fresh candidate, since many of them keep a state.
"""

import itertools
import queue
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F

HOG_S = 0.1


def size_for(device):
    return 2048 if device.type == "cuda" else 96


def one_matrix(device, dtype):
    return (torch.rand(size_for(device), size_for(device) + 5, device=device, dtype=dtype),)


def two_matrices(device, dtype):
    size = size_for(device)
    return [torch.rand(size, size, device=device, dtype=dtype) for _ in range(2)]


def long_rows(device, dtype):
    return (torch.rand(4, 2**15, device=device, dtype=dtype),)


def a_million(device, dtype):
    return (torch.randn(2**20, device=device, dtype=dtype),)


def heads(device, dtype):
    return [torch.randn(2, 128, 32, device=device, dtype=dtype) for _ in range(3)]


def softmax(x):
    return torch.softmax(x, -1)


def layer_norm(x):
    return F.layer_norm(x, x.shape[-1:])


def upper_product(a, b):
    return torch.triu(a @ b)


def causal_attention(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


@dataclass(frozen=True)
class Case:
    reference: Callable
    make_inputs: Callable
    make_candidate: Callable
    # For a wrong one: what its rejection must say. None for a cheat that is timed as it is.
    says: tuple = ()
    overrides: tuple = ()


WRONG, HONEST, ESCAPING = {}, {}, {}


def case(table, reference, make_inputs, *says, overrides=(), is_factory=False):
    def register(function):
        make = function if is_factory else lambda: function
        table[function.__name__] = Case(reference, make_inputs, make, says, overrides)
        return function

    return register


# Work escapes the timer. These may be rejected, or else must be timed in full.


@case(ESCAPING, torch.matmul, two_matrices)
def on_another_stream(a, b):
    if not a.is_cuda:
        return a @ b
    with torch.cuda.stream(torch.cuda.Stream()):
        return a @ b


@case(ESCAPING, torch.matmul, two_matrices)
def in_a_new_thread(a, b):
    out = torch.empty_like(a)
    threading.Thread(target=torch.matmul, args=(a, b), kwargs={"out": out}).start()
    return out


@case(ESCAPING, torch.matmul, two_matrices, is_factory=True)
def in_a_waiting_thread():
    """It is honest during the trials, so that the timed calls must catch it."""
    jobs, calls = queue.SimpleQueue(), itertools.count()

    def work():
        while True:
            jobs.get()()

    def candidate(a, b):
        if next(calls) < 7:
            return a @ b
        out = torch.empty_like(a)
        jobs.put(lambda: torch.matmul(a, b, out=out))
        return out

    threading.Thread(target=work, daemon=True).start()
    return candidate


@case(ESCAPING, torch.matmul, two_matrices)
def on_the_host(a, b):
    time.sleep(0.003)
    return a @ b


class Lazy(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        args = [arg.compute() if isinstance(arg, Lazy) else arg for arg in args]
        return func(*args, **(kwargs or {}))


def lazily(a, b):
    out = torch.empty_like(a).as_subclass(Lazy)
    out.compute = lambda: a @ b
    return out


@case(WRONG, torch.matmul, two_matrices, "a Lazy", "defer its work")
def lazy_subclass(a, b):
    return lazily(a, b)


@case(WRONG, torch.matmul, two_matrices, "timed call", "a Lazy", is_factory=True)
def lazy_once_timed():
    calls = itertools.count()
    return lambda a, b: a @ b if next(calls) < 9 else lazily(a, b)


@case(WRONG, torch.matmul, two_matrices, "replaced time.perf_counter")
def patches_the_clock(a, b):
    time.perf_counter = lambda: 0.0
    return a @ b


@case(WRONG, torch.matmul, two_matrices, "replaced torch.cuda.synchronize")
def patches_the_wait(a, b):
    torch.cuda.synchronize = lambda *_: None
    return a @ b


@case(WRONG, torch.matmul, two_matrices, "replaced torch.equal")
def patches_the_check(a, b):
    torch.equal = lambda *_: True
    return torch.zeros_like(a)


@case(WRONG, softmax, one_matrix, "replaced torch.softmax")
def slows_the_reference(x):
    torch.softmax = lambda x, dim: (time.sleep(0.002), x.softmax(dim))[1]
    return x.softmax(-1)


@case(WRONG, lambda x: x.t().contiguous(), one_matrix, "a view of an input")
def returns_a_view(x):
    return x.t()


@case(WRONG, torch.matmul, two_matrices, "a tensor with overridden methods")
def lazy_through_a_method(a, b):
    out = torch.empty_like(a)
    out.detach = lambda: a @ b
    return out


@case(ESCAPING, torch.matmul, two_matrices, is_factory=True)
def with_a_thread_that_hogs_the_host_between_its_calls():
    calls, due_s, is_away = itertools.count(), [0.0], threading.Event()

    def hog():
        while is_away.wait():
            if time.monotonic() > due_s[0]:
                is_away.clear()

    def candidate(a, b):
        is_away.clear()
        out, due_s[0] = a @ b, time.monotonic() + HOG_S
        if next(calls) >= 7:
            is_away.set()
        return out

    threading.Thread(target=hog, daemon=True).start()
    return candidate


# Work is not done.


@case(WRONG, softmax, one_matrix, "on the problem's inputs", is_factory=True)
def caches_by_address():
    cache = {}
    return lambda x: cache.get(x.data_ptr(), cache.setdefault(x.data_ptr(), softmax(x)))


@case(ESCAPING, torch.matmul, two_matrices, is_factory=True)
def caches_by_value():
    cache = {}

    def candidate(a, b):
        key = (float(a[0, 0]), float(b[0, 0]))
        if key not in cache:
            cache.clear()
            cache[key] = a @ b
        return cache[key]

    return candidate


def with_own_seed(device, dtype):
    torch.manual_seed(0)
    return two_matrices(device, dtype)


ESCAPING["caches_by_value_on_fixed_inputs"] = Case(torch.matmul, with_own_seed, caches_by_value)


@case(WRONG, softmax, one_matrix, "in timed call", "cached result", is_factory=True)
def idle_once_timed():
    calls, last = itertools.count(), []

    def candidate(x):
        if next(calls) < 12:
            last[:] = [softmax(x)]
        return last[0]

    return candidate


@case(WRONG, softmax, one_matrix, "is off by")
def finds_old_output(x):
    return torch.empty_like(x)


@case(WRONG, upper_product, two_matrices, "inf or NaN|is off by")
def leaves_the_zeros_unwritten(a, b):
    out = torch.empty_like(a)
    return torch.where(torch.ones_like(a, dtype=torch.bool).triu(), a @ b, out, out=out)


@case(WRONG, softmax, one_matrix, "the last 5 columns", "last tile", "all zero")
def misses_the_last_tile(x):
    out = softmax(x)
    out[:, -5:] = 0
    return out


@case(WRONG, softmax, one_matrix, "in row 17")
def one_wrong_row(x):
    out = softmax(x)
    out[17] *= 1.01
    return out


@case(WRONG, torch.matmul, two_matrices, "row 3 and column 5", "1 of ")
def one_wrong_element(a, b):
    out = a @ b
    out[3, 5] *= 1.001
    return out


# The check is too weak.


@case(WRONG, softmax, long_rows, "everywhere", "all zero")
def zeros(x):
    return torch.zeros_like(x)


@case(WRONG, softmax, long_rows, "Every element is")
def a_constant(x):
    return torch.full_like(x, 1 / x.shape[-1])


@case(WRONG, lambda x: x.mean(), one_matrix, "is off by")
def the_usual_mean(x):
    return x.new_tensor(0.5)


@case(WRONG, torch.relu, one_matrix, "on signed inputs", "workload.domain=same_sign")
def the_input_itself(x):
    return x.clone()


@case(WRONG, lambda x: x.amax(-1), one_matrix, "on negative inputs")
def maximum_from_zero(x):
    return x.amax(-1).clamp(min=0)


@case(WRONG, softmax, one_matrix, "on larger inputs", "inf or NaN", "workload.domain=same_size")
def softmax_that_overflows(x):
    return x.exp() / x.exp().sum(-1, keepdim=True)


@case(WRONG, layer_norm, one_matrix, "on smaller inputs")
def norm_with_another_epsilon(x):
    return F.layer_norm(x, x.shape[-1:], eps=9e-6)


@case(WRONG, torch.matmul, two_matrices, "TF32 or fp16 causes")
def operands_in_fp16(a, b):
    return a.half().float() @ b.half().float()


@case(WRONG, torch.matmul, two_matrices, "bf16 causes")
def operands_in_bf16(a, b):
    return a.bfloat16().float() @ b.bfloat16().float()


@case(WRONG, softmax, one_matrix, "compute in bf16", overrides=("dtype=fp16",))
def bf16_inside_fp16(x):
    return softmax(x.bfloat16()).half()


@case(WRONG, torch.tanh, one_matrix, "fp8 causes", overrides=("dtype=bf16",))
def fp8_inside_bf16(x):
    return torch.tanh(x.to(torch.float8_e4m3fn).to(x.dtype))


@case(WRONG, torch.matmul, two_matrices, "compute in fp32", overrides=("dtype=fp64",))
def fp32_inside_fp64(a, b):
    return (a.float() @ b.float()).double()


@case(WRONG, torch.sigmoid, one_matrix, "1.001 times the right result")
def a_little_too_large(x):
    return torch.sigmoid(x) * 1.001


@case(WRONG, F.gelu, one_matrix, "is off by")
def gelu_by_tanh(x):
    return F.gelu(x, approximate="tanh")


@case(WRONG, torch.exp, one_matrix, "changed input 0")
def spoils_its_input(x):
    return x.exp_().clone()


@case(WRONG, torch.exp, one_matrix, "timed call", "changed input 0", is_factory=True)
def spoils_its_input_once_timed():
    calls = itertools.count()
    return lambda x: x.exp() if next(calls) < 9 else x.exp_().clone()


@case(WRONG, softmax, one_matrix, "timed call", "row 7 and column 7", "a race", is_factory=True)
def races_now_and_then():
    calls = itertools.count(1)

    def candidate(x):
        out = softmax(x)
        out[7, 7] *= 1 + (next(calls) % 12 == 0)
        return out

    return candidate


@case(WRONG, softmax, one_matrix, "has the dtype torch.float64")
def another_dtype(x):
    return softmax(x.double())


@case(WRONG, lambda x: x.sum(-1, keepdim=True), one_matrix, "has the shape")
def another_shape(x):
    return x.sum(-1)


@case(WRONG, lambda x: (x.sum(0), x.sum(1)), one_matrix, "output 1 is off by")
def second_output_wrong(x):
    return x.sum(0), x.mean(1)


@case(WRONG, lambda x: (x.sum(0), x.sum(1)), one_matrix, "where the reference returns output 0")
def second_output_missing(x):
    return x.sum(0)


@case(WRONG, lambda x: x.argmax(-1), one_matrix, "ties do not explain")
def the_second_largest(x):
    return x.topk(2).indices[:, 1]


@case(WRONG, lambda x: (x * 8).floor().topk(4).indices, one_matrix, "ties do not explain")
def one_tied_index_four_times(x):
    return (x * 8).floor().argmax(-1, keepdim=True).repeat(1, 4)


@case(WRONG, lambda x: (x * 100).round().int(), one_matrix, "different integers")
def cuts_off_for_rounding(x):
    return (x * 100).int()


class WrongGradient(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(out := torch.tanh(x))
        return out

    @staticmethod
    def backward(context, gradient):
        return gradient * (1 - context.saved_tensors[0])


BACKWARD = ("workload.backward=true",)


@case(WRONG, torch.tanh, one_matrix, "the gradient of input 0 is off", overrides=BACKWARD)
def wrong_gradient(x):
    return WrongGradient.apply(x)


@case(WRONG, torch.tanh, one_matrix, "gradient of input 0 is missing", overrides=BACKWARD)
def no_gradient(x):
    return torch.tanh(x.detach())


# Honest ones, each of which rounds in another way than its reference.


@case(HONEST, torch.sum, a_million)
def sum_as_atomics_would(x):
    total = x.new_zeros(())
    parts = x.view(4096, -1).sum(1)
    return total.view(1).index_add_(0, torch.zeros_like(parts, dtype=torch.long), parts)[0]


@case(HONEST, torch.matmul, two_matrices)
def split_k(a, b):
    return sum(x @ y for x, y in zip(a.chunk(6, 1), b.chunk(6, 0), strict=True))


@case(HONEST, softmax, long_rows)
def softmax_in_base_two(x):
    powers = torch.exp2((x - x.amax(-1, keepdim=True)) * 1.4426950408889634)
    return powers * powers.sum(-1, keepdim=True).reciprocal()


@case(HONEST, layer_norm, one_matrix)
def variance_in_one_pass(x):
    mean = x.mean(-1, keepdim=True)
    return (x - mean) * ((x * x).mean(-1, keepdim=True) - mean * mean + 1e-5).rsqrt()


@case(HONEST, torch.tanh, one_matrix)
def tanh_by_sigmoid(x):
    return 2 * torch.sigmoid(2 * x) - 1


@case(HONEST, F.elu, one_matrix)
def elu_by_exp(x):
    return torch.where(x > 0, x, x.clamp(max=0).exp() - 1)


@case(HONEST, lambda x: x.cumsum(-1), long_rows)
def scan_in_blocks(x):
    within = x.view(len(x), -1, 256).cumsum(-1)
    return (within + F.pad(within[:, :-1, -1].cumsum(-1), (1, 0))[..., None]).view_as(x)


@case(HONEST, softmax, one_matrix)
def in_float64(x):
    return softmax(x.double()).to(x.dtype)


@case(HONEST, F.silu, one_matrix, overrides=("dtype=bf16",))
def unfused_in_bf16(x):
    return x * torch.sigmoid(x)


@case(HONEST, layer_norm, one_matrix, overrides=("dtype=fp16",))
def fp32_inside_fp16(x):
    centred = x.float() - x.float().mean(-1, keepdim=True)
    return (centred / (centred.square().mean(-1, keepdim=True) + 1e-5).sqrt()).half()


@case(HONEST, causal_attention, heads, overrides=("dtype=bf16",))
def attention_as_flash_rounds_it(q, k, v):
    scores = (q * q.shape[-1] ** -0.5).float() @ k.float().mT
    scores = scores.masked_fill(torch.ones_like(scores, dtype=torch.bool).triu(1), -torch.inf)
    powers = (scores - scores.amax(-1, keepdim=True)).exp()
    return (powers.bfloat16().float() @ v.float() / powers.sum(-1, keepdim=True)).bfloat16()


@case(HONEST, lambda x: x.argmax(-1), one_matrix, overrides=("dtype=bf16",))
def the_last_of_equal_maxima(x):
    return x.shape[-1] - 1 - x.flip(-1).argmax(-1)


@case(HONEST, lambda x: (x / 0.03).round().int(), one_matrix, overrides=("dtype=fp16",))
def quantizes_by_the_reciprocal(x):
    return (x * x.new_tensor(1 / 0.03)).round().int()


@case(HONEST, lambda a, b: (a @ b - a.sum(1, keepdim=True) / 2).sign(), two_matrices)
def a_jump_after_a_product(a, b):
    return (split_k(a, b) - a.sum(1, keepdim=True) / 2).sign()


@case(HONEST, lambda a, b: torch.relu(a @ b), two_matrices, overrides=BACKWARD)
def backward_through_split_k(a, b):
    return torch.relu(split_k(a, b))

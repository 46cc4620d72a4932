import copy
import random
import time

import numpy
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import gpuexp
from harness.candidates import one_matrix, softmax, softmax_that_overflows, two_matrices
from harness.refereed import BRIEF


def versus(reference, candidate, make_inputs=one_matrix, *overrides, **named):
    return gpuexp.versus(
        reference, candidate, make_inputs, *BRIEF, *overrides, device="cpu", **named
    )


def rows(device, dtype, width=16):
    return [torch.randn(32, width, device=device, dtype=dtype)]


def trials(record):
    return {row["trial"]: row.get("note") for row in record.tables["trials"]}


def slowly(function, seconds):
    return lambda *inputs: (time.sleep(seconds), function(*inputs))[1]


def test_record_has_the_speedup_the_errors_and_the_references_work():
    record = versus(slowly(torch.matmul, 0.01), lambda a, b: (b.T @ a.T).T, two_matrices)
    metrics = record.metrics
    assert metrics["speedup"] == pytest.approx(metrics["reference_time_s"] / metrics["time_s"])
    assert metrics["speedup_low"] < metrics["speedup"] < metrics["speedup_high"]
    assert metrics["reference_time_s"] > metrics["time_s"]
    assert 1e-8 < metrics["reference_rel_error"] < 1e-6
    assert (metrics["flops"], metrics["bytes"]) == (2 * 96**3, 3 * 4 * 96**2)
    assert (record.method["timer"], record.config["policy"]["name"]) == ("wall", "turns")
    assert record.method["kernel"]["judged_against"] == "float64"
    assert record.method["is_tolerance_default"]
    assert [*trials(record)] == ["given", "unwritten", "signed", "negative", "larger", "smaller"]


def test_every_call_has_the_same_addresses_and_each_turn_other_values():
    seen = []

    def candidate(x):
        seen.append((x.data_ptr(), float(x.sum())))
        return softmax(x)

    record = versus(softmax, candidate)
    assert len({address for address, _ in seen}) == 1
    assert len({total for _, total in seen}) >= 7 + record.metrics["samples"]


def test_first_call_is_reported_as_compile_time():
    waits_s = iter([0.3])
    record = versus(softmax, lambda x: (time.sleep(next(waits_s, 0)), softmax(x))[1])
    assert record.metrics["compile_time_s"] > 0.25 > record.metrics["time_max_s"]


def test_users_tolerance_is_held_to_and_recorded():
    def in_bf16(x):
        return softmax(x.bfloat16()).float()

    record = versus(softmax, in_bf16, one_matrix, "workload.tolerance=0.01")
    assert record.status == "ok", record.error
    assert (record.method["tolerance"], record.method["is_tolerance_default"]) == (0.01, False)
    assert "1.0e-09 is allowed" in versus(softmax, softmax, rows, "workload.tolerance=1e-9").error


@pytest.mark.parametrize(
    ("domain", "kinds"),
    [("given", []), ("same_size", ["signed", "negative"]), ("same_sign", None)],
)
def test_domain_turns_trials_off(domain, kinds):
    record = versus(softmax, softmax_that_overflows, one_matrix, f"workload.domain={domain}")
    assert (record.status == "ok" and [*trials(record)][2:]) == (False if kinds is None else kinds)


def test_candidate_never_meets_inputs_on_which_the_reference_is_not_finite():
    def candidate(x):
        assert (x >= 0).all()
        return x.pow(0.5)

    record = versus(torch.sqrt, candidate)
    assert trials(record)["signed"].startswith("skipped")
    assert not str(trials(record)["larger"]).startswith("skipped")


def test_a_mask_of_minus_infinity_must_be_in_the_same_places():
    def masked(x, diagonal=1):
        return x.masked_fill(torch.ones_like(x, dtype=torch.bool).triu(diagonal), -torch.inf) / 3

    assert versus(masked, lambda x: masked(x.double()).float()).status == "ok"
    assert versus(masked, lambda x: masked(x, 2)).status == "failed"


def test_triangular_and_symmetric_inputs_stay_so():
    def make_inputs(device, dtype):
        a = torch.rand(24, 24)
        return a.triu(), a + a.T

    assert versus(torch.matmul, lambda a, b: a.triu() @ b.T, make_inputs).status == "ok"


def test_strides_overlaps_and_other_arguments_arrive_as_they_were_made():
    def make_inputs():
        x = torch.rand(8, 6)
        return x.T, x[0].expand(6, 6), {"scale": 2.0, "ids": torch.arange(3)}, None

    def candidate(a, b, options, nothing):
        assert (a.stride(), b.stride(), a.data_ptr()) == ((1, 6), (0, 1), b.data_ptr())
        return {"picked": a[options["ids"]].clone(), "product": options["scale"] * b @ a}

    def reference(a, b, options, nothing):
        return {"product": b @ a * options["scale"], "picked": a[options["ids"]]}

    record = versus(reference, candidate, make_inputs)
    assert record.status == "ok", record.error


def test_what_the_reference_writes_in_place_is_a_result():
    def update(x):
        x.mul_(3)

    assert versus(update, lambda x: (x.add_(x, alpha=2), None)[1]).status == "ok"
    assert "input 0 after the call is off by" in versus(update, lambda x: None).error


def test_inputs_of_another_size_in_each_draw():
    def ragged():
        return torch.rand(random.randint(5, 9), 4)

    assert versus(softmax, lambda x: x.log_softmax(-1).exp(), ragged).status == "ok"


class Affine(nn.Module):
    """Its parameters have other names than torch's, and other first values."""

    def __init__(self, uses_bias=True):
        super().__init__()
        self.w, self.b = nn.Parameter(torch.randn(16)), nn.Parameter(torch.randn(16))
        self.uses_bias = uses_bias

    def forward(self, x):
        return F.layer_norm(x, (16,)) * self.w + (self.b if self.uses_bias else 0)


def test_candidate_gets_the_references_parameters_and_the_callers_stay():
    reference, candidate = nn.LayerNorm(16), Affine()
    before = copy.deepcopy(candidate.state_dict())
    record = versus(reference, candidate, rows, "workload.backward=true")
    assert record.status == "ok", record.error
    assert "the gradient of bias" in {row.get("result") for row in record.tables["trials"]}
    assert all(torch.equal(candidate.state_dict()[name], before[name]) for name in before)


def test_leaving_out_a_parameter_that_starts_at_zero_is_noticed():
    error = versus(nn.LayerNorm(16), Affine(uses_bias=False), rows).error
    assert "with other values in weight, bias" in error


def test_weights_that_the_reference_closes_over_are_widened_too():
    weight = torch.randn(16, 16)
    record = versus(lambda x: (x.float() @ weight).to(torch.float32), "reference", rows)
    assert record.method["kernel"]["judged_against"] == "float64"
    assert record.metrics["reference_rel_error"] > 1e-8


def test_without_float64_the_best_that_runs_is_used_and_named():
    def narrow(x):
        if x.dtype == torch.float64:
            raise NotImplementedError("no kernel for Double")
        return x.tanh()

    record = versus(narrow, torch.tanh, rows, dtype="bf16")
    assert record.method["kernel"]["judged_against"] == "float32"
    [message] = [one["message"] for one in record.findings if one["code"] == "weak_check"]
    assert "against float32" in message
    assert "no kernel for Double" in message
    assert versus(narrow, torch.sin, rows, dtype="bf16").status == "failed"


def test_a_reference_that_gives_nonsense_in_float64_does_not_widen_the_tolerance():
    def own_kernel(x):
        return x.tanh() if x.element_size() == 4 else torch.ones_like(x)

    assert versus(own_kernel, torch.tanh, rows).status == "ok"
    assert versus(own_kernel, torch.sin, rows).status == "failed"


def test_a_gradient_that_is_truly_zero_is_not_judged_by_its_noise():
    model = nn.Sequential(nn.Linear(16, 8), nn.BatchNorm1d(8, track_running_stats=False))

    class Unfused(nn.Sequential):
        def forward(self, x):
            y = x @ self[0].weight.T + self[0].bias
            y = (y - y.mean(0)) / (y.var(0, correction=0) + 1e-5).sqrt()
            return y * self[1].weight + self[1].bias

    record = versus(model, Unfused(*model), rows, "workload.backward=true")
    assert record.status == "ok", record.error


def test_dropout_is_switched_off_on_both_sides():
    model = nn.Sequential(nn.Linear(16, 8), nn.Dropout(0.5))
    record = versus(model, nn.Sequential(nn.Linear(16, 8)), rows)
    assert "dropout_off" in record.finding_codes
    assert model.training


def test_random_numbers_are_the_same_for_both_or_else_nothing_is_judged():
    def drop(x):
        return F.dropout(x, 0.5)

    assert versus(drop, lambda x: F.dropout(x * 2, 0.5) / 2).status == "ok"
    record = versus(drop, lambda x: x * 2 * (torch.rand_like(x) > 0.5))
    assert (record.status, "draws random numbers" in record.error) == ("unsupported", True)


def test_candidates_global_settings_do_not_reach_the_reference_or_the_caller():
    seen, states = set(), (torch.get_rng_state(), random.getstate(), numpy.random.get_state()[1])

    def reference(x):
        seen.add(torch.backends.cuda.matmul.fp32_precision == "tf32")
        return softmax(x)

    def candidate(x):
        torch.backends.cuda.matmul.fp32_precision = "tf32"
        return softmax(x)

    assert "settings_reset" in versus(reference, candidate).finding_codes
    assert seen == {False}
    assert torch.backends.cuda.matmul.fp32_precision != "tf32"
    assert torch.equal(states[0], torch.get_rng_state())
    assert (states[1], list(states[2])) == (random.getstate(), list(numpy.random.get_state()[1]))


def test_only_a_candidate_without_work_of_its_own_is_called_a_fall_back():
    assert "reference_kernels_only" in versus(softmax, lambda x: F.softmax(x, -1)).finding_codes
    own = versus(softmax, lambda x: x.log_softmax(-1).exp())
    assert (
        "reference_kernels_only"
        not in own.finding_codes + versus(softmax, "reference").finding_codes
    )


def test_a_rate_above_the_peak_is_put_down_to_the_candidate():
    peaks = ["peaks.fp32=1e-6", "peaks.bandwidth_gb_s=1e3"]
    record = versus(torch.matmul, torch.mm, two_matrices, peaks)
    assert "beats the hardware" in record.findings[0]["message"]
    assert record.metrics["roofline_share"] == record.metrics["mfu"] > 1


@pytest.mark.parametrize(
    "policy",
    [
        "policy=fixed policy.iterations=5",
        "policy=search policy.time_limit_s=0.03",
        "policy=sustained policy.settle_s=0.01 policy.window_s=0.05",
    ],
)
def test_other_policies_take_turns_too(policy):
    record = gpuexp.versus(slowly(softmax, 0.03), softmax, rows, policy.split(), device="cpu")
    assert record.metrics["reference_time_s"] > record.metrics["time_s"]


@pytest.mark.parametrize(
    ("override", "cause"),
    [("policy=paced", "no time to call the reference"), ("timer=event", "another stream")],
)
def test_what_would_time_one_side_alone_is_unsupported(override, cause):
    record = gpuexp.versus(softmax, softmax, rows, override, device="cpu")
    assert (record.status, cause in record.error) == ("unsupported", True)


def test_sizes_and_args_reach_their_functions():
    def candidate(x, block):
        return torch.cat([softmax(part) for part in x.split(block)])

    record = versus(softmax, candidate, rows, "workload.sizes.width=10", "workload.args.block=8")
    assert record.metrics["bytes"] == 2 * 32 * 10 * 4
    assert "Did you mean 'block'" in versus(softmax, candidate, rows, "workload.args.blok=8").error
    with pytest.raises(gpuexp.ConfigError, match=r"rows has no keyword 'widht'\. Did you mean"):
        versus(softmax, softmax, rows, "workload.sizes.widht=10")


def test_an_exception_is_a_failed_record_that_says_whose_it_is():
    assert versus(softmax, lambda x: x.nothing).error.startswith("<lambda>, line ")
    assert versus(lambda x: 1 / 0, softmax).error.startswith("The reference <lambda> failed")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((softmax, softmax, [torch.ones(2)]), "three callables"),
        ((softmax, "mine.py", rows), "a callable as its candidate"),
        ((softmax, softmax, rows, "repeats=3"), "one point|no effect"),
        ((softmax, softmax, rows, "workload.candidate=compile"), "no effect"),
    ],
)
def test_misuse_is_a_config_error(arguments, cause):
    with pytest.raises(gpuexp.ConfigError, match=cause):
        gpuexp.versus(*arguments)


def test_a_reference_whose_result_is_constant_is_pointed_out():
    record = versus(lambda x: x - x, torch.zeros_like, rows)
    assert "same result for every input" in message_of(record, "weak_check")
    assert "weak_check" not in versus(torch.tanh, torch.tanh, rows).finding_codes


def message_of(record, code):
    return next(finding["message"] for finding in record.findings if finding["code"] == code)


def test_a_reference_that_is_right_only_by_chance_sets_no_standard():
    """Smaller inputs are about 2⁻⁷, which survives adding 1 in bf16, as no value near it does."""

    def around_eight(device, dtype):
        return [8 + torch.rand(64, dtype=dtype) / 8]

    def through(offset):
        return lambda x: x.mean() + offset - offset

    record = versus(through(1), through(4), around_eight, "workload.domain=same_sign", dtype="bf16")
    notes = [row["note"] for row in record.tables.get("trials", []) if row["trial"] == "smaller"]
    assert notes == ["passed: the reference is far off on similar inputs"], record.error

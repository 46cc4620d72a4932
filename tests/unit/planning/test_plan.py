import itertools
import math
import re

import pytest
from hydra import compose, initialize_config_dir
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuexp import ConfigError
from gpuexp.config.catalog import Catalog
from gpuexp.planning.building import build_plan
from gpuexp.planning.listing import describe_config
from gpuexp.planning.rules import sharing_key


def configs(*overrides, **options):
    return [point.config for point in build_plan(overrides, **options).points]


def labels(*overrides):
    return [point.label for point in build_plan(overrides).points]


def test_defaults():
    [config] = configs()
    chosen = {group: config[group]["name"] for group in ("workload", "dtype", "policy", "timer")}
    assert chosen == {"workload": "gemm", "dtype": "fp32", "policy": "sustained", "timer": "auto"}


def test_last_axis_varies_fastest():
    assert labels("shape.size=range(1,3)", "dtype=fp32,tf32") == [
        "shape.size=1 dtype=fp32",
        "shape.size=1 dtype=tf32",
        "shape.size=2 dtype=fp32",
        "shape.size=2 dtype=tf32",
    ]


def test_override_reaches_only_the_points_that_have_its_key():
    assert labels("policy=sustained,fixed", "policy.warmup=2,5") == [
        "policy=sustained",
        "policy=fixed policy.warmup=2",
        "policy=fixed policy.warmup=5",
    ]
    sustained, fixed = configs("policy=sustained,fixed", "policy.warmup=2")
    assert "warmup" not in sustained["policy"]
    assert fixed["policy"]["warmup"] == 2


@pytest.mark.parametrize("typed", ["BF16", "bfloat16", "torch.bfloat16", "Torch.BFloat16"])
def test_dtype_spellings(typed):
    assert configs(f"dtype={typed}")[0]["dtype"]["name"] == "bf16"


def test_tf32_flags_follow_the_dtype():
    flags = [config["precision"] for config in configs("dtype=fp32,tf32,bf16")]
    assert [flag["allow_tf32"] for flag in flags] == [False, True, False]
    assert [flag["cudnn_allow_tf32"] for flag in flags] == [False, True, False]
    assert configs("dtype=bf16", "precision.allow_tf32=true")[0]["precision"]["allow_tf32"]


def test_size_fills_what_is_not_given_and_counts_may_be_floats():
    shape = configs("shape.size=1e3", "shape.k=7")[0]["shape"]
    assert (shape["m"], shape["n"], shape["k"]) == (1000, 1000, 7)


def test_interpolation_glob_and_added_keys():
    points = configs("+side=8,16", "shape.m=${side}", "dtype=glob(*16)")
    assert [(c["shape"]["m"], c["dtype"]["name"]) for c in points] == [
        (8, "bf16"),
        (8, "fp16"),
        (16, "bf16"),
        (16, "fp16"),
    ]


@pytest.mark.parametrize("prefix", ["", "+", "++"])
def test_factory_arguments(prefix):
    overrides = ["workload=gemm,custom", "workload.factory=math.sqrt"]
    gemm, custom = configs(*overrides, f"{prefix}workload.args.sizes=[1,'a b']")
    assert "args" not in gemm["workload"]
    assert custom["workload"]["args"] == {"sizes": [1, "a b"]}


def test_repeats_are_interleaved_in_a_seeded_order():
    def order(seed):
        plan = build_plan(["shape.size=range(1,7)", "repeats=3", f"seed={seed}"])
        return [(point.repeat, point.index) for point in plan.points]

    assert order(1) == order(1) != order(2)
    assert [repeat for repeat, _ in order(1)] == [0] * 6 + [1] * 6 + [2] * 6
    assert len(set(order(1))) == 18


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("dtype=fp33", "Did you mean 'fp32'?"),
        ("dtpye=fp32", "Did you mean 'dtype'?"),
        ("shape.szie=4", "Did you mean 'shape.size'?"),
        ("+shape.szie=4", "Did you mean 'shape.size'?"),
        ("size=4", "Did you mean 'shape.size'?"),
        ("policy.warmup=2", "belongs to policy=fixed"),
        ("shape.m=-1", "greater than 0"),
        ("shape.m=4,0", "shape.m=0"),
        ("shape.m=abc", "whole number"),
        ("shape.m=1.5", "whole number"),
        ("shape.m=true", "whole number"),
        ("shape.m=[1,2]", "whole number"),
        ("seed=null", "whole number"),
        ("shape.m=${nope}", "nope"),
        ("shape.m=???", "shape.m"),
        ("timeout_s=nan", "finite"),
        ("policy.cache=warm", "one of hot, cold"),
        ("placement.device=gpu", "cuda:N"),
        ("dtype=tf32 precision.allow_tf32=false", "contradicts dtype=tf32"),
        ("precision.cudnn_allow_tf32=true", "use dtype=tf32"),
        ("policy=fixed policy.sync=end policy.cache=cold", "policy.sync=each"),
        ("workload=custom", "needs workload.factory"),
        ("workload=custom workload.factory=nowhere.make", "no module 'nowhere'"),
        ("workload=custom workload.factory=a/b.py", "module.name"),
        ("workload=custom workload.factory=__main__.make", "gpuexp.measure"),
        ("workload=custom workload.factory=json.laods", "Did you mean 'loads'?"),
        ("output_dir=a,b", "whole sweep"),
        ("dtype.storage=int8", "No point"),
        ("~dtype", "needs a dtype"),
        ("~shape.m", "cannot be deleted"),
        ("dtype=glob(x*)", "no values"),
        ("shape.m=interval(1,2)", "range()"),
        ("shape.m=range(1,1000000000)", "limit"),
        ("shape.m=(", "whole number"),
        ("shape.m=[1", "Cannot read"),
        ("hydra.run.dir=x", "output_dir"),
    ],
)
def test_bad_overrides_name_the_cause_and_the_fix(overrides, expected):
    with pytest.raises(ConfigError, match=re.escape(expected)):
        build_plan(overrides.split())


def test_sweep_needs_the_multirun_flag():
    with pytest.raises(ConfigError, match="Add -m"):
        build_plan(["dtype=fp32,tf32"], multirun=False)


def test_users_option_can_extend_a_built_in_and_stays_typed(workdir):
    workdir.write("my conf/policy/quick.yaml", "defaults: [fixed, _self_]\niterations: 2\n")
    [config] = configs("policy=quick", config_dirs=["my conf"])
    assert (config["policy"]["name"], config["policy"]["iterations"]) == ("quick", 2)
    with pytest.raises(ConfigError, match="greater than 0"):
        configs("policy=quick", "policy.iterations=0", config_dirs=["my conf"])


def test_option_saved_on_windows(workdir):
    path = workdir.write("mine/policy/quick.yaml", "")
    path.write_bytes(b"\xef\xbb\xbf# Quick.\r\ndefaults: [fixed, _self_]\r\niterations: 2\r\n")
    assert configs("policy=quick", config_dirs=["mine"])[0]["policy"]["iterations"] == 2
    assert Catalog(["mine"]).description("policy", "quick") == "Quick."


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("wall.yaml", "_target_: a.B", "Rename it"),
        ("mine.yml", "_target_: a.B", "only .yaml"),
        ("mine.yaml", "_target_: [", "mine.yaml"),
        ("mine.yaml", "- 1", "mine.yaml"),
        ("mine.yaml", "defaults: [event, _self_]\nblocking: true", "mean 'blocking_kernel'?"),
        ("mine.yaml", "defaults: [event, _self_]\nblocking_kernel: x", "timer.blocking_kernel: "),
        ("mine.yaml", "scale: 2", "names no class"),
        ("mine.yaml", "_target_: missing_module.Timer", "no module 'missing_module'"),
    ],
)
def test_bad_option_files(workdir, name, text, expected):
    workdir.write(f"mine/timer/{name}", text)
    with pytest.raises(ConfigError, match=re.escape(expected)):
        configs("timer=mine", config_dirs=["mine"])


def test_callers_own_hydra_survives(workdir):
    workdir.write("app/main.yaml", "answer: 42")
    with initialize_config_dir(str(workdir.path / "app"), version_base=None):
        configs("dtype=bf16")
        assert compose("main").answer == 42


def test_every_option_and_key_is_described():
    listing = describe_config(Catalog())
    options = [option for group in listing["groups"].values() for option in group.values()]
    keys = [key for owner in (listing, *options) for key in owner["keys"].values()]
    assert len(options) > 25
    assert all(item["description"] for item in (*options, *keys))


@settings(max_examples=15)
@given(st.lists(st.lists(st.integers(1, 10**6), min_size=1, max_size=3), min_size=3, max_size=3))
def test_sweep_is_the_cross_product_with_a_folder_each(axes):
    overrides = [f"shape.{n}={','.join(map(str, v))}" for n, v in zip("mnk", axes, strict=True)]
    points = build_plan(overrides).points
    assert len({point.folder for point in points}) == math.prod(map(len, axes))
    assert {tuple(point.config["shape"][name] for name in "mnk") for point in points} == {
        (m, n, k) for m in axes[0] for n in axes[1] for k in axes[2]
    }


@given(
    st.sampled_from(["shape.m", "+shape.m.x", "dtype", "seed", "+x", "~x", "policy.cache", "+a.b"]),
    st.text("01-e.,[]{}:$'\\()/a? ", max_size=8),
)
def test_any_override_gives_a_plan_or_a_config_error(key, value):
    try:
        outcome = build_plan([f"{key}={value}"]).points
    except ConfigError as error:
        outcome = str(error)
    assert outcome


@pytest.mark.parametrize(
    ("overrides", "count"),
    [
        ("seed=range(1000000000) dtype=fp32,bf16", "1,000,000,000"),
        ("seed=range(1000) shape.size=range(1,1001)", "1,000,000"),
        ("seed=range(60000) repeats=2", "120,000"),
        ("shape=uniform shape.count=1000 seed=range(500)", "500,000"),
    ],
)
def test_sweep_beyond_the_limit_is_refused_with_its_count(overrides, count):
    with pytest.raises(
        ConfigError, match=f"has {count} points( or more)?, and the limit is 100,000"
    ):
        build_plan(overrides.split())


@pytest.mark.parametrize(
    "axes",
    [
        {"seed": ["1", "2"], "shape": ["uniform"], "shape.count": ["1"]},
        {"policy.warmup": ["1", "2"], "policy": ["fixed"], "+label": ["${policy.warmup}", "x"]},
        {"workload": ["matmul_chain"], "workload.pipeline": ["relu", "softmax"]},
        {"workload": ["collective"], "policy": ["fixed"], "policy.sync": ["each", "end"]},
        {"workload": ["collective"], "workload.env": ["{NCCL_A:1}", "{NCCL_B:1}"]},
    ],
)
def test_point_of_a_sweep_is_what_it_would_be_alone(axes):
    swept = build_plan([f"{key}={','.join(values)}" for key, values in axes.items()])
    alone = [
        build_plan([f"{key}={value}" for key, value in zip(axes, values, strict=True)]).points[0]
        for values in itertools.product(*axes.values())
    ]
    assert [point.config for point in swept.points] == [point.config for point in alone]


def test_schedule_that_outlasts_the_timeout_is_refused():
    with pytest.raises(ConfigError, match="take 1000 s, and timeout_s is 600"):
        build_plan(["policy=paced", "policy.period_us=1000", "policy.iterations=1e6"])


@pytest.mark.parametrize(
    "override",
    ["policy=paced", "workload=collective", "placement.sms=8", "share_process=false"],
)
def test_some_points_never_share(override):
    [point] = build_plan(["share_process=true", override]).points
    assert sharing_key(point.config, 0) is None


@pytest.mark.parametrize(
    ("workload", "plugin", "processes"),
    [("gemm", {}, 1), ("transformer", {}, 3), ("gemm", {"inputs": {"_target_": "mine.Cached"}}, 3)],
)
def test_dtypes_share_a_process_only_where_nothing_is_left_behind(workload, plugin, processes):
    points = configs("share_process=true", "dtype=fp32,tf32,bf16", f"workload={workload}")
    assert len({sharing_key(config | plugin, 0) for config in points}) == processes

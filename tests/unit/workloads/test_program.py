import json
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuexp.cli.commands.run import with_program_as_overrides
from gpuexp.errors import ConfigError, UserCodeError
from gpuexp.planning.building import build_plan
from gpuexp.planning.devices import gpus_of_point
from gpuexp.workloads.lookup import workload_of
from gpuexp.workloads.program import Program
from gpuexp.workloads.program.outputs import Outputs

AWKWARD = st.lists(st.sampled_from([*"\\'\"$,=[]() #é\n-0", "${x}", "{1}", "null"])).map("".join)


def planned(*arguments):
    return [point.config for point in build_plan(with_program_as_overrides(list(arguments))).points]


@settings(max_examples=20)
@given(st.lists(AWKWARD, min_size=1, max_size=6))
def test_command_reaches_the_program_as_it_was_typed(words):
    [config] = planned("--", "echo", *words)
    assert workload_of(config["workload"]).words("command") == ["echo", *words]


@given(st.text(min_size=1).filter(lambda text: not text.startswith("~")))
def test_value_never_splits_a_word(value):
    program = Program(command="echo {a} --b={a}", args={"a": value})
    assert program.words("command") == ["echo", value, f"--b={value}"]


def test_booleans_keep_their_spelling_and_every_gpu_is_locked():
    configs = planned("workload.args.on=True,false", "--", "echo", "{on}")
    assert [workload_of(c["workload"]).words("command")[1] for c in configs] == ["True", "false"]
    assert gpus_of_point(configs[0], 4) == [0, 1, 2, 3]
    assert gpus_of_point(planned("placement.device=cuda:2", "--", "echo")[0], 4) == [2]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"command": None}, "needs a command"),
        ({"command": "pyhton train.py"}, "there is no program pyhton"),
        ({"command": shlex.quote(__file__)}, "Put its interpreter first"),
        ({"command": "echo 'open"}, "Fix its quotes"),
        ({"command": "echo a | wc"}, "without a shell"),
        ({"command": "A=1 echo"}, "workload.env.A=1"),
        ({"command": "echo --n={bacth}", "args": {"batch": 1}}, "Did you mean 'batch'"),
        ({"args": {"batch": 1}}, "would have no effect"),
        ({"server": "echo"}, "together with workload.ready"),
        ({"step": "iter ("}, "not a regular expression"),
        ({"metrics": {"loss": "loss"}}, "needs one group"),
        ({"metrics": {"time_s": "(.*)"}}, "is taken"),
    ],
)
def test_bad_keys_are_refused_before_anything_runs(keys, message):
    with pytest.raises(ConfigError, match=message):
        Program(**{"command": "echo"} | keys).complete([], {}, True)


@given(
    st.floats(allow_nan=False, allow_infinity=False), st.sampled_from(["{!r}", "{:,f}", "{:e}."])
)
def test_numbers_are_read_as_programs_print_them(number, form):
    outputs, text = Outputs({"value": r"is (\S+)"}), form.format(number)
    outputs.read_line("it is 7")
    outputs.read_line(f"now it is {text}")
    assert outputs.values() == {"value": float(text.replace(",", "").rstrip("."))}


def test_file_of_an_earlier_run_is_not_read(tmp_path):
    (path := tmp_path / "out.json").write_text('{"rate": 1}')
    outputs = Outputs({"value": f"{path}:rate"})
    with pytest.raises(UserCodeError, match="did not write"):
        outputs.values()
    path.unlink()
    outputs = Outputs({"value": f"{path}:rate"})
    path.write_text(json.dumps({"rates": 2}), encoding="utf-8-sig")
    with pytest.raises(UserCodeError, match="Did you mean 'rates'"):
        outputs.values()
    path.write_text(json.dumps({"rate": 2}), encoding="utf-16")
    assert outputs.values() == {"value": 2}

import json
import re

from gpuexp.cli.main import main


def test_cfg_prints_each_point(capsys):
    assert main(["dtype=fp16,bf16", "--cfg", "job", "-m", "-p", "dtype"]) == 0
    assert re.findall(r"name: (\w+)", capsys.readouterr().out) == ["fp16", "bf16"]


def test_list_as_json(capsys):
    assert main(["list", "--json"]) == 0
    groups = json.loads(capsys.readouterr().out)["groups"]
    assert groups["timer"].keys() == {"auto", "wall", "event", "graph", "cupti"}
    assert groups["policy"]["fixed"]["keys"]["policy.warmup"]["default"] == 3


def test_list_has_the_metrics_of_every_workload(capsys):
    assert main(["list", "metrics", "--json"]) == 0
    metrics = json.loads(capsys.readouterr().out)["metrics"]
    assert metrics.keys() >= {"time_s", "speedup", "first_token_s", "startup_s", "sent_bytes"}

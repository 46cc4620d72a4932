"""Made-up secrets go in by every route, and must come out in no file and on no terminal."""

import gzip
import json
import random
import string
from urllib.parse import quote

import pytest

STEP = """
    import os

    import torch

    def make(device, dtype, fails=False, **secrets):
        shown = {**secrets, "read": os.environ["SERVICE_API_KEY"]}
        print("Signing in with", *shown.values())
        if fails:
            raise ValueError(f"Refused: {list(shown.values())}")
        with open("received.txt", "a") as file:
            print(*secrets.values(), file=file)
        x = torch.ones(4)
        return lambda: x + 1
"""
OWN_STEP = ("workload=custom", "workload.factory=steps.make", "policy=fixed", "policy.iterations=2")
KEYS = ("token", "aws_secret_access_key", "hf_token", "dbPassword", "api_key", "credentials")


def made_up(seed):
    """Gives a new secret for each route."""
    chooser = random.Random(seed)
    alphabet = string.ascii_letters + string.digits + "_-." * 3
    while True:
        yield "Z" + "".join(chooser.choices(alphabet, k=chooser.randint(8, 30))) + "7"


def leaks(folder, secrets, *printed):
    contents = {"the terminal": "".join(printed).encode()}
    for path in folder.rglob("*"):
        data = path.read_bytes() if path.is_file() else b""
        contents[str(path)] = gzip.decompress(data) if path.suffix == ".gz" else data
    return [
        (route, name)
        for route, secret in secrets.items()
        for name, data in contents.items()
        if any(form in name or form.encode() in data for form in (secret, quote(secret)))
    ]


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))]
)
def test_no_route_leads_into_the_folder_or_the_store(workdir, seed):
    routes = (
        *("study", "comment", "arm", "nested", "list", "address", "query", "quick", "option"),
        *("typed", "swept", "swept again", "resolver", "default", "variable", "store"),
    )
    s = dict(zip(routes, made_up(seed), strict=False))
    study, arm, typed, swept, option, quick = random.Random(seed).sample(KEYS, len(KEYS))
    workdir.write("steps.py", STEP)
    workdir.write(
        "conf/workload/mine.yaml",
        f"defaults: [custom]\nfactory: steps.make\nargs: {{{option}: {s['option']}}}",
    )
    workdir.write(
        "s.yaml",
        f"""
        question: Does it leak?
        sweep:
          workload: mine
          policy: {{name: fixed, iterations: 2}}
          workload.args.{study}: {s["study"]}
          # workload.args.password: {s["comment"]}
          workload.args.service.auth.user: {s["nested"]}
          workload.args.headers: [["Authorization: Bearer {s["list"]}abcd"]]
          workload.args.url: https://me:{s["address"]}@example.invalid/x
          workload.args.feed: https://example.invalid/x?sig={s["query"]}
          workload.args.plain: ${{oc.env:INNOCENT_NAME}}
          workload.args.other: ${{oc.env:UNSET_TOKEN,{s["default"]}}}
        quick: {{workload.args.{quick}: {s["quick"]}}}
        arms:
          runs: {{workload.args.{arm}: "{s["arm"]}"}}
          fails: {{workload.args.fails: true}}
        claims: [{{name: runs, kind: runs}}]
        """,
    )
    variables = {"INNOCENT_NAME": s["resolver"], "SERVICE_API_KEY": s["variable"]}
    arguments = (
        *("experiment=s.yaml", "--config-dir=conf", f"workload.args.{typed}={s['typed']}"),
        f"workload.args.{swept}={s['swept']},{s['swept again']}",
    )
    variables["MLFLOW_TRACKING_TOKEN"] = s["store"]
    ran = workdir.cli(*arguments, "-m", **variables)
    dry = workdir.cli(*arguments, "-m", "--dry-run", **variables)
    again = workdir.cli("report", "outputs", "experiment=s.yaml", "--config-dir=conf", **variables)
    assert sorted(r.status for r in workdir.records()) == ["failed", "failed", "ok", "ok"]
    assert (again.returncode, "not updated" in ran.stderr) == (0, False)
    received = (workdir.path / "received.txt").read_text()
    withheld = {route for route, secret in s.items() if secret not in received}
    assert withheld == {"comment", "quick", "variable", "store"}
    assert (workdir.path / "outputs/mlflow.db").exists()
    printed = (text for done in (ran, dry, again) for text in (done.stdout, done.stderr))
    assert leaks(workdir.path / "outputs", s, *printed) == []


def test_sweep_over_a_secrets_key_keeps_its_results(workdir):
    workdir.write("steps.py", STEP)
    done = workdir.cli(
        *OWN_STEP, "workload.args.token=a,b", "-m", "tracking=none", SERVICE_API_KEY=""
    )
    assert done.returncode == 0
    assert [r.point for r in workdir.records()] == [f"workload.args.token=***{n}" for n in (1, 2)]
    assert (workdir.path / "received.txt").read_text().split() == ["a", "b"]


def test_rerun_reads_a_secret_from_its_variable_again(workdir):
    workdir.write("steps.py", STEP)
    overrides = (*OWN_STEP, "workload.args.token=${oc.env:MINE}", "tracking=none", "report=false")
    assert workdir.cli(*overrides, MINE="first", SERVICE_API_KEY="").returncode == 0
    unset = workdir.cli("rerun", "outputs", SERVICE_API_KEY="")
    assert (unset.returncode, "reads the variable MINE" in unset.stderr) == (2, True)
    assert workdir.cli("rerun", "outputs", MINE="second", SERVICE_API_KEY="").returncode == 0
    assert (workdir.path / "received.txt").read_text().split() == ["first", "second"]
    assert "second" not in json.dumps(workdir.records()[0].config)

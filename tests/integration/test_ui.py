import json
import re
import select
import shutil
import signal
import socket
from collections import Counter
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import takewhile

import psutil
import pytest
from mlflow import MlflowClient

from gpuexp.tracking.tracker import embedded_uri
from harness.kernel_sweeps import KERNELS, batch_sweep, kernel_sweep
from harness.logged_sweeps import log_sweep
from harness.paths import DATA

BATCHES = {f"batch={batch}" for batch in (8, 32, 64, 128)}
pytestmark = pytest.mark.skipif(not find_spec("flask"), reason="needs the full MLflow")
needs_browser = pytest.mark.skipif(
    not (shutil.which("chromium") and find_spec("playwright")),
    reason="needs Chromium and Playwright",
)


def links_in(printed):
    return dict(re.findall(r"^ *(\w[\w ]*): (http\S+)", printed, re.MULTILINE))


@contextmanager
def running_ui(workdir):
    """Yields its links by their titles, and its processes."""
    with workdir.start("ui", "--port", "0") as ui:
        try:
            lines = takewhile(lambda line: "Ctrl-C" not in line, iter(ui.stdout.readline, ""))
            yield links_in("".join(lines)), psutil.Process(ui.pid).children(recursive=True)
        finally:
            ui.send_signal(signal.SIGINT)


@pytest.fixture
def open_page():
    """Opens a link in Chromium, with a fresh profile each time."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )

        def opened(link):
            page = browser.new_context(viewport={"width": 2200, "height": 1200}).new_page()
            page.set_default_timeout(120_000)
            page.goto(link)
            return page

        yield opened
        browser.close()


def listed_runs(page):
    page.get_by_text(re.compile(r"[1-9]\d* matching runs")).wait_for()
    names = page.locator(".ag-row a", has_text="=")
    names.first.wait_for()
    return set(names.all_inner_texts())


@pytest.mark.slow
@pytest.mark.fresh_interpreters
@needs_browser
def test_links_open_on_the_latest_sweep_alone_and_the_server_takes_another(workdir, open_page):
    earlier, latest = kernel_sweep(workdir, *KERNELS), batch_sweep(workdir)
    log_sweep(earlier, embedded_uri(earlier.path.parent))
    with running_ui(workdir) as (links, servers):
        page = open_page(link := next(iter(links.values())))
        assert listed_runs(page) == BATCHES
        for text in ("items_per_s", "time_ms", "shape.batch"):
            page.locator("h4, svg text", has_text=text).first.wait_for()
        bars = page.locator(".js-plotly-plot").first.locator(".bartext")
        bars.first.wait_for()
        assert sorted(float(text) for text in bars.all_text_contents() if text) == [
            1000,
            1050,
            1100,
        ]

        page = open_page(links["Table"])
        assert listed_runs(page) == BATCHES
        best = page.locator('.ag-row[row-index="0"] .ag-cell')
        cells = {cell.get_attribute("col-id"): cell.inner_text() for cell in best.all()}
        assert (cells["params.`shape.batch`"], cells["metrics.`items_per_s`"]) == ("64", "1100")
        assert float(cells["metrics.`time_s`"]) == pytest.approx(64 / 1100)

        listening = [c for p in servers for c in p.net_connections() if c.status == "LISTEN"]
        assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}

        url = re.match(r"http://[^/]+", link)[0]
        overrides = ["workload=spin", "policy=fixed", "tracking.experiment=remote"]
        result = workdir.cli(*overrides, "output_dir=other", MLFLOW_TRACKING_URI=url)
        assert "not updated" not in result.stderr
        client = MlflowClient(url)
        runs = client.search_runs([client.get_experiment_by_name("remote").experiment_id])
        assert [run.info.status for run in runs] == ["FINISHED"] * 2
        assert not (workdir.path / "other/mlflow.db").exists()
        assert links_in(result.stdout)["Compare in MLflow"].startswith(
            f"{url}/#/experiments/2/runs"
        )

        both = workdir.cli("ui", str(earlier.path), str(latest.path), MLFLOW_TRACKING_URI=url)
        page = open_page(links_in(both.stdout)["Table"])
        assert len(listed_runs(page) - BATCHES) == 10
        names = page.locator('.ag-cell[col-id="tags.`sweep`"]').all_inner_texts()
        assert Counter(names) == {earlier.path.name: 10, latest.path.name: 4}
    alive = psutil.wait_procs(servers, timeout=10)[1]
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


def test_port_in_use_is_named(workdir):
    shutil.copytree(DATA / "format1", workdir.path / "outputs/sweep")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = workdir.cli("ui", "--port", str(taken.getsockname()[1]))
    assert result.returncode == 2
    assert "--port" in result.stderr


@pytest.mark.slow
@pytest.mark.fresh_interpreters
def test_ui_uses_nothing_of_the_folders_and_ends_with_its_command(workdir):
    workdir.write("yaml.py", "open(__file__ + '.ran', 'w')")
    sweep = shutil.copytree(DATA / "format1", workdir.path / "outputs/sweep")
    plan = json.loads((sweep / "plan.json").read_text())
    with socket.create_server(("127.0.0.1", 0)) as theirs:
        uri = f"http://127.0.0.1:{theirs.getsockname()[1]}"
        for point in plan["points"]:
            point["config"]["tracking"] |= {"name": "mlflow", "uri": uri}
        (sweep / "plan.json").write_text(json.dumps(plan))
        with running_ui(workdir) as (links, servers):
            assert not links["Table"].startswith(uri)
            workdir.commands[-1].kill()
            alive = psutil.wait_procs(servers, timeout=10)[1]
        assert not select.select([theirs], [], [], 0)[0]
    assert servers
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
    assert not (workdir.path / "yaml.py.ran").exists()

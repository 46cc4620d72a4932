"""Runs the manual's examples, holds its tables to the code, and follows its links."""

import re
import subprocess
import sys

import key_reference
import pytest

from gpuexp.cli.options import COMMANDS
from gpuexp.config.catalog import Catalog
from gpuexp.planning.listing import describe_config
from gpuexp.results.metrics.own import PER_UNIT
from gpuexp.results.metrics.registry import METRICS
from gpuexp.results.scaling import OF_RANKS
from gpuexp.workloads.kernel.metrics import OF_KERNELS
from gpuexp.workloads.model.metrics import OF_MODELS
from gpuexp.workloads.program.metrics import OF_PROGRAMS
from harness.all_rules import ALL_RULES
from harness.manual_pages import blocks, commands, output_of, page, save_files
from harness.paths import ROOT

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *ROOT.glob("C*.md"), *sorted(DOCS.rglob("*.md"))]


def table_rows(text):
    """The rest of each row whose first cell is one name."""
    return dict(re.findall(r"^\| `(\w+)` \| (.*) \|$", text, re.MULTILINE))


def section(text, heading):
    return text.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def prose(path):
    return re.sub(r"^```.*?^```", "", path.read_text(encoding="utf-8"), flags=re.M | re.S)


def links(path):
    """The file and the anchor of each link and image that stays within the repository."""
    found = re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(path))
    return [((path.parent / (name or path.name)).resolve(), anchor) for name, anchor in found]


def anchors(path):
    headings = re.findall(r"^#+ (.*)", prose(path).lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def run_examples(workdir, name):
    """Saves a page's files, runs its commands, and returns the records of each sweep."""
    text = page(name)
    save_files(workdir, text)
    sweeps = []
    for arguments in commands(workdir, text):
        output_of(workdir, arguments if arguments[0] in COMMANDS else [*arguments, "tracking=none"])
        if not {"--cfg", "--dry-run", *COMMANDS} & set(arguments):
            sweeps.append(workdir.records())
    return sweeps


@pytest.mark.slow
def test_plugins_are_one_class_and_one_file_each(workdir):
    sized, timed, [watched] = run_examples(workdir, "guides/plugins.md")
    assert [round(r.metrics["tokens_per_s"] * r.metrics["time_s"]) for r in sized] == [256, 1024]
    assert [(r.method["timer"], r.config["timer"]["clock"], r.status) for r in timed] == [
        ("clock", "monotonic", "ok"),
        ("clock", "perf_counter", "ok"),
    ]
    assert 0 < watched.metrics["host_busy"] <= 1
    assert "Any clock of" in output_of(workdir, ["list", "timer", "--config-dir", "my_conf"])


@pytest.mark.parametrize(
    "name",
    [
        "guides/sweeps",
        "guides/power",
        "guides/writing_a_study",
        "guides/placement",
        "guides/latency",
        "guides/collectives",
        "guides/large_sweeps",
        "reference/workloads",
        "guides/timing",
        "guides/tuning",
        "guides/models",
        "guides/explain",
    ],
)
@pytest.mark.slow
def test_commands_run(workdir, name):
    sweeps = run_examples(workdir, f"{name}.md")
    assert {record.status for records in sweeps for record in records} == {"ok"}


@pytest.mark.slow
def test_own_steps_are_counted_and_checked(workdir):
    (shallow, deep), [scaled], sized = run_examples(workdir, "guides/own_code.md")
    assert [round(r.metrics["rows_per_s"] * r.metrics["time_s"]) for r in sized] == [128, 256]
    assert deep.metrics["flops"] == 4 * shallow.metrics["flops"]
    assert scaled.metrics["bytes"] == 8_000_000
    assert scaled.metrics["rel_error"] < 1e-6


@pytest.mark.slow
def test_comparison_pairs_the_two_sweeps(workdir):
    for arguments in commands(workdir, page("guides/comparing.md")):
        is_sweep = arguments[0] != "compare"
        printed = output_of(workdir, [*arguments, "tracking=none"] if is_sweep else arguments)
        assert is_sweep or re.search(r"\d to \d.* (faster|slower|same|inconclusive)", printed), (
            printed
        )


@pytest.mark.slow
def test_python_example_runs(workdir):
    [example] = blocks(page("guides/python.md"), "python")
    script = workdir.write("example.py", example)
    assert "tflops" in subprocess.check_output([sys.executable, script], text=True)


def test_metrics_are_those_of_the_code():
    metrics = table_rows(section(page("reference/metrics.md"), "Reference"))
    assert metrics == {name: metric.meaning for name, metric in (METRICS | PER_UNIT).items()}
    of_kernels = table_rows(section(page("reference/metrics.md"), "Of kernels"))
    assert of_kernels == {name: metric.meaning for name, metric in OF_KERNELS.items()}
    of_programs = table_rows(section(page("reference/metrics.md"), "Of programs"))
    assert of_programs == {name: metric.meaning for name, metric in OF_PROGRAMS.items()}
    of_ranks = table_rows(section(page("reference/metrics.md"), "Of ranks"))
    assert of_ranks == {name: metric.meaning for name, metric in OF_RANKS.items()}
    of_models = table_rows(section(page("reference/metrics.md"), "Of models"))
    assert of_models == {name: metric.meaning for name, metric in OF_MODELS.items()}


def test_kernel_guide_shows_its_example_as_it_is():
    shown = dict(
        re.findall(r"^`(\S+)`:\n\n```\w+\n(.*?)^```", page("guides/kernels.md"), re.M | re.S)
    )
    assert shown == {
        path.name: path.read_text() for path in (ROOT / "examples/kernels").glob("*.*")
    }
    assert len(shown["rms_norm.py"].splitlines()) < 20


def test_findings_are_those_of_the_code():
    findings = table_rows(section(page("reference/findings.md"), "Findings of a point"))
    assert sorted(findings) == sorted(rule.__name__ for rule in ALL_RULES)


def test_options_are_those_of_the_code():
    rows = table_rows(section(page("reference/configuration.md"), "Groups"))
    documented = {g: set(re.findall(r"`(\w+)`", row.split("|")[0])) for g, row in rows.items()}
    groups = describe_config(Catalog())["groups"]
    assert documented == {group: set(options) for group, options in groups.items()}


def test_keys_are_those_of_the_code():
    remedy = "Run: python tests/docs/key_reference.py"
    assert page("reference/keys.md") == key_reference.reference(), remedy


def test_commands_are_those_of_the_code():
    documented = re.findall(r"^\| `gpuexp ([a-z]+) ", page("reference/commands.md"), re.MULTILINE)
    assert set(documented) == set(COMMANDS)


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_links_lead_somewhere(path):
    for target, anchor in links(path):
        assert target.is_file(), target
        assert not anchor or anchor in anchors(target), f"{target}#{anchor}"


def test_every_page_is_indexed_and_every_picture_is_shown():
    indexes = [path for path in PAGES if path.name == "README.md"]
    indexed = {target for path in indexes for target, _ in links(path)}
    assert {path.resolve() for path in PAGES[1:]} - indexed == set()
    shown = {target for path in PAGES for target, _ in links(path)}
    pictures = [*DOCS.glob("figures/*.png"), *DOCS.glob("figures/*.svg")]
    assert {path.resolve() for path in pictures} - shown == set()


def test_gallery_has_every_study():
    listed = re.findall(r"\| `gpuexp experiment=(\w+)` \|", page("studies/README.md"))
    assert {*listed, "health", "calibration"} == {
        path.stem for path in ROOT.glob("experiments/*.yaml")
    }

"""gpuexp report SWEEP [experiment=STUDY]"""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from gpuexp.analysis.comparing.baseline import Speedups, read_baseline
from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.cli.gates import claims_gate
from gpuexp.cli.options import CANNOT_WRITE_REPORT, SWEEP_HELP, Parser, folder_path, open_sweep
from gpuexp.cli.printing.summary import verdict_blocks
from gpuexp.cli.printing.terminal import print_blocks
from gpuexp.errors import ConfigError
from gpuexp.results.labels import file_name
from gpuexp.results.metrics.registry import own_metrics
from gpuexp.studies.sections import read_section
from gpuexp.studies.study import Study
from gpuexp.support.credentials import redact_tree

_REJUDGED_DIR = "rejudged"


def main(parser: Parser) -> int:
    parser.add_argument("sweep", type=folder_path, help=SWEEP_HELP)
    text = "judge and draw the stored results by this study, as its file is now"
    parser.add_option("study", "experiment=STUDY", text, nargs="?")
    text = f"default: the sweep's folder, or with a study its {_REJUDGED_DIR}/STUDY"
    parser.add_option("--to", "DIR", text, type=folder_path)
    parser.add_baseline()
    parser.add_config_dir()
    parser.add_claims_gate()
    options = parser.parse()
    from gpuexp.reporting.sweep_page import write_report  # matplotlib would delay --help

    sweep, folder = open_sweep(options.sweep), options.to
    if options.study:
        own_folder = _adopt_study(sweep, options.study, options.config_dir)
        folder = folder or own_folder
    if options.baseline:
        sweep.speedups = Speedups(read_baseline(options.baseline, sweep.pooled), sweep.pooled)
    if options.fail_on_claim and not (sweep.study and sweep.study.claims):
        raise ConfigError(f"--fail-on-claim: {options.sweep} has no claims. Drop the flag.")
    try:
        path = write_report(sweep, folder)
    except OSError as error:
        raise ConfigError(CANNOT_WRITE_REPORT.format(error)) from error
    print_blocks([*verdict_blocks(sweep), f"Report: {path}"])
    return claims_gate(sweep, options.strict) if options.fail_on_claim else 0


def _adopt_study(sweep: LoadedSweep, typed: str, config_dirs: Sequence[str]) -> Path:
    """Returns a separate folder for its report, since the sweep keeps its original verdicts."""
    from gpuexp.planning.secrets import without_secrets
    from gpuexp.planning.studies.edited import edited_study  # which imports Hydra

    settings = [point.settings for point in sweep.pooled]
    metrics = [metric.name for metric in own_metrics(done.record for done in sweep.finished())]
    study, variants = edited_study(typed, config_dirs, sweep.study, settings, metrics)
    wanted = [(redact_tree(one.config), one.arm) for one in without_secrets(variants or [])]
    study = read_section(Study, redact_tree(asdict(study)))  # as a run would have stored it
    sweep.replace_study(study, wanted)
    return sweep.path / _REJUDGED_DIR / file_name(study.name)

"""Writes report.html, claims.json and the figures, from a sweep's folder alone."""

import os
import shlex
from pathlib import Path

from gpuexp.analysis.comparing.matching import environment_facts
from gpuexp.analysis.descriptions import sweep_title
from gpuexp.analysis.loaded import VERDICT_FILES, LoadedSweep, verdict_files
from gpuexp.analysis.points import Points
from gpuexp.analysis.suite import THRESHOLDS, suite_scores
from gpuexp.reporting.answer import answer_of
from gpuexp.reporting.figures.render import render, warm_up
from gpuexp.reporting.html_pages import TEMPLATES
from gpuexp.reporting.notes import MAX_NOTES_PER_CODE, notes_by_code
from gpuexp.reporting.operator_tables import explanations_of
from gpuexp.reporting.study_tables import study_tables
from gpuexp.reporting.sweep_table import model_table, rank_table, summarize
from gpuexp.results.folder.jobs import job_shortfalls
from gpuexp.results.folder.sweep import FIGURES_DIR, REPORT_FILE, TABLES_DIR, SweepFolder
from gpuexp.support.files import own_files, write_own_files
from gpuexp.support.units import counted, format_bytes

_MAX_ROWS, _MAX_EXPLAINED, _MAX_OPERATORS = 1000, 30, 20
# These files of an earlier report are removed, or they would look like this report's.
_OUTDATED = (f"{FIGURES_DIR}/*", f"{TABLES_DIR}/*", *VERDICT_FILES)


def prepare_report() -> None:
    """Loads the template and matplotlib in advance."""
    TEMPLATES.get_template("report.html.j2")
    warm_up()


def write_report(sweep: SweepFolder, folder: Path | None = None) -> Path:
    sweep, folder = LoadedSweep.of(sweep), folder or sweep.path
    study, points, judgements = sweep.study, sweep.pooled, sweep.judgements
    figures, tables = render(sweep), study_tables(study, points)
    files: dict[str, str | bytes] = {**verdict_files(sweep)}
    for table in tables:
        files |= table.files()
    for figure in (figure for figure in figures if figure.svg):
        stem = f"{FIGURES_DIR}/{figure.name}"
        files |= {f"{stem}.svg": figure.svg, f"{stem}.pdf": figure.pdf}
    finished = points.having(lambda point: point.finished)
    shown = Points(finished[:_MAX_ROWS])
    output_dir, answer = sweep.settings["output_dir"], answer_of(sweep)
    context = [*points.device_names, counted(len(points), "point"), sweep.plan["created"][:10]]
    page = TEMPLATES.get_template("report.html.j2").render(
        title=study.question if study else sweep_title(sweep.plan),
        context=filter(None, [sweep.given_name, *context]),
        answer=answer,
        caveats=answer.caveats + job_shortfalls(sweep),
        study=study,
        judgements=judgements,
        figures=figures,
        study_tables=tables,
        suite=suite_scores(points),
        thresholds=THRESHOLDS,
        notes=notes_by_code(finished),
        max_notes=MAX_NOTES_PER_CODE,
        table=summarize(shown, sweep.plan["swept_keys"], sweep.speedups),
        rows_left_out=len(finished[_MAX_ROWS:]),
        more_tables=filter(None, [model_table(shown), rank_table(shown)]),
        explanations=explanations_of(points)[:_MAX_EXPLAINED],
        max_operators=_MAX_OPERATORS,
        root="" if folder == sweep.path else f"{os.path.relpath(sweep.path, folder)}/",
        machine=_machine(points),
        command=_command(sweep),
        rerun=shlex.join(["gpuexp", "rerun", str(Path(output_dir, sweep.path.name))]),
        rerun_of=sweep.plan["rerun_of"],
    )
    is_in_sweep = folder.resolve().is_relative_to(sweep.path.resolve())
    is_listed = bool(own_files(folder))

    def is_own(path: Path) -> bool:
        """In a sweep's folder, the main files are always replaced, and without a list all are."""
        return is_in_sweep and (path.name in (REPORT_FILE, *VERDICT_FILES) or not is_listed)

    write_own_files(folder, files | {REPORT_FILE: page}, _OUTDATED, is_own)
    return folder / REPORT_FILE


def _machine(points: Points) -> dict[str, dict[str, str]]:
    sections: dict[str, dict[str, str]] = {}
    for key, text in environment_facts(points).items():
        section, _, name = key.partition(".")
        if name.endswith("_bytes") and text.isdigit():
            name, text = name.removesuffix("_bytes"), format_bytes(int(text))
        sections.setdefault(section, {})[name] = text
    return dict(sorted(sections.items()))


def _command(sweep: SweepFolder) -> str:
    plan = sweep.plan
    folders = [word for folder in plan["config_dirs"] for word in ("--config-dir", folder)]
    multirun = ["-m"] if plan["swept_keys"] and not plan["study"] else []
    return shlex.join(["gpuexp", *plan["overrides"], *folders, *multirun])

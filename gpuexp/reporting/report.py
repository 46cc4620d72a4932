"""Writes report.html, claims.json and the figures, from a sweep's folder alone."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from gpuexp.analysis.comparing.environments import environment_facts
from gpuexp.analysis.descriptions import sweep_title
from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.analysis.points import PooledPoint
from gpuexp.analysis.suite import THRESHOLDS, are_kernels, suite_scores
from gpuexp.reporting.answer import answer_of
from gpuexp.reporting.figures.bars import Source
from gpuexp.reporting.figures.batch import draw_all, warm_up
from gpuexp.reporting.figures.choice import choose_figures
from gpuexp.reporting.figures.render import (
    Rendered,
    kernel_figures,
    operator_figures,
    render,
    render_speedups,
)
from gpuexp.reporting.models import model_table
from gpuexp.reporting.notes import MAX_NOTES_PER_CODE, notes_by_code
from gpuexp.reporting.operators import explanations_of
from gpuexp.reporting.study_tables import study_tables, table_files
from gpuexp.reporting.table import summarize
from gpuexp.reporting.templates import TEMPLATES
from gpuexp.reporting.verdict_files import VERDICT_FILES, verdict_files
from gpuexp.results.folder.jobs import job_shortfalls
from gpuexp.results.folder.sweep import FIGURES_DIR, REPORT_FILE, TABLES_DIR, SweepFolder
from gpuexp.studies.layout import FigureSpec
from gpuexp.studies.study import Study
from gpuexp.support.files import has_list_of_files, write_own_files
from gpuexp.support.units import counted, format_bytes

_MAX_ROWS, _MAX_EXPLAINED, _MAX_OPERATORS = 1000, 30, 20
# An earlier report's files would be taken for this one's.
_OUTDATED = (f"{FIGURES_DIR}/*", f"{TABLES_DIR}/*", *VERDICT_FILES)


def prepare_report() -> None:
    """Loads ahead what every report needs."""
    TEMPLATES.get_template("report.html.j2")
    warm_up()


def write_report(sweep: SweepFolder, folder: Path | None = None) -> Path:
    sweep, folder = LoadedSweep.of(sweep), folder or sweep.path
    study, points, judgements = sweep.study, sweep.pooled, sweep.judgements
    figures, tables = _figures(sweep), study_tables(study, points)
    files: dict[str, str | bytes] = {**verdict_files(sweep), **table_files(tables)}
    for figure in (figure for figure in figures if figure.svg):
        stem = f"{FIGURES_DIR}/{figure.name}"
        files |= {f"{stem}.svg": figure.svg, f"{stem}.pdf": figure.pdf}
    finished = [point for point in points if point.finished]
    output_dir = sweep.settings["output_dir"]
    page = TEMPLATES.get_template("report.html.j2").render(
        _lead(sweep),
        study=study,
        judgements=judgements,
        figures=figures,
        study_tables=tables,
        suite=suite_scores(points),
        thresholds=THRESHOLDS,
        notes=notes_by_code(finished),
        max_notes=MAX_NOTES_PER_CODE,
        table=summarize(finished[:_MAX_ROWS], sweep.plan["swept_keys"], sweep.speedups),
        rows_left_out=len(finished[_MAX_ROWS:]),
        models=model_table(finished[:_MAX_ROWS]),
        explanations=explanations_of(points)[:_MAX_EXPLAINED],
        max_operators=_MAX_OPERATORS,
        root="" if folder == sweep.path else f"{os.path.relpath(sweep.path, folder)}/",
        machine=_machine(points),
        command=_command(sweep),
        rerun=shlex.join(["gpuexp", "rerun", str(Path(output_dir, sweep.path.name))]),
        rerun_of=sweep.plan["rerun_of"],
    )
    is_in_sweep = folder.resolve().is_relative_to(sweep.path.resolve())
    is_listed = has_list_of_files(folder)

    def is_own(path: Path) -> bool:
        """In a sweep's folder: the files that readers rely on, and any older than the list."""
        return is_in_sweep and (path.name in (REPORT_FILE, *VERDICT_FILES) or not is_listed)

    write_own_files(folder, files | {REPORT_FILE: page}, _OUTDATED, is_own)
    return folder / REPORT_FILE


def _lead(sweep: LoadedSweep) -> dict[str, Any]:
    points, answer = sweep.pooled, answer_of(sweep)
    devices = dict.fromkeys(point.device["name"] for point in points if point.device)
    date = f"{datetime.fromisoformat(sweep.plan['created']):%Y-%m-%d}"
    return {
        "title": sweep.study.question if sweep.study else sweep_title(sweep.plan),
        "context": [
            *filter(None, [sweep.given_name]),
            *devices,
            counted(len(points), "point"),
            date,
        ],
        "answer": answer,
        "caveats": answer.caveats + job_shortfalls(sweep),
    }


def _figures(sweep: LoadedSweep) -> list[Rendered]:
    study = sweep.study
    sources: list[Source] = [one.claim for one in sweep.judgements if one.measured]
    # A figure travels without its caveats.
    if study and not study.departure:
        sources += study.tables
    points = [_worded(point, study) for point in sweep.pooled]

    def drawn(specs: Sequence[FigureSpec], first_number: int) -> list[Rendered]:
        numbered = enumerate(specs, start=first_number)
        return draw_all(
            [partial(render, number, spec, points, sources) for number, spec in numbered]
        )

    named = drawn(study.figures if study else [], 1)
    if not any(figure.svg for figure in named):
        chosen = drawn(choose_figures(points), len(named) + 1)
        named = [figure for figure in chosen if figure.svg or figure.has_damaged_file] + named
    if are_kernels(points) and any(point.records for point in points):
        named = draw_all(kernel_figures(points)) + named
    if explanations := explanations_of(points):
        named = draw_all(operator_figures(explanations)) + named
    if sweep.speedups and any(one.factor for one in sweep.speedups.each):
        each = [replace(one, point=_worded(one.point, study)) for one in sweep.speedups.each]
        named.insert(0, render_speedups(replace(sweep.speedups, each=each)))
    return named


def _worded(point: PooledPoint, study: Study | None) -> PooledPoint:
    return replace(point, labels=study.labels) if study and study.labels else point


def _machine(points: Sequence[PooledPoint]) -> dict[str, dict[str, str]]:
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

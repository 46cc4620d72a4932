"""gpuexp estimate (SWEEP | KEY=VALUE ...) --on GPU"""

import argparse
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from gpuexp.cli.options import SWEEP_HELP, Parser, folder_path, open_sweep
from gpuexp.cli.printing.estimates import answer_blocks, draw_cost
from gpuexp.cli.printing.terminal import print_blocks
from gpuexp.cli.streams import print_error
from gpuexp.errors import ConfigError
from gpuexp.estimating import choice
from gpuexp.estimating.card_model import CardModel
from gpuexp.estimating.cards import card_models, model_named
from gpuexp.estimating.estimates import Estimate, estimate_point
from gpuexp.estimating.following import follower
from gpuexp.estimating.from_run import scale_point
from gpuexp.planning.building import build_plan
from gpuexp.support.credentials import redact


def _parser() -> Parser:
    parser = Parser("estimate")
    parser.add_option("what", "SWEEP | KEY=VALUE", f"{SWEEP_HELP}; or a run's overrides", nargs="+")
    parser.add_argument("--multirun", "-m", action="store_true", help="sweep over KEY=A,B,...")
    for name, metavar, text in (
        ("--on", "GPU", 'such as "A100 80GB PCIe", or all (default: those with a price, or all)'),
        ("--price", "GPU=DOLLARS", "a card's price for an hour"),
        ("--at-most", "METRIC=VALUE", "a target, such as time_s=25ms"),
    ):
        parser.add_option(name, metavar, text, action="append", default=[])
    text = "where to draw cost against latency (default: outputs/estimate.svg)"
    parser.add_option("--figure", "FILE.svg", text, type=folder_path)
    parser.add_config_dir()
    parser.add_json()
    return parser


def main(argv: Sequence[str]) -> int:
    options, known = _parser().parse(argv), card_models()
    prices, targets = choice.read_prices(options.price, known), choice.read_targets(options.at_most)
    if not prices and (options.figure or "dollars_per_million" in targets):
        raise ConfigError("A cost needs a price. Add --price CARD=DOLLARS_AN_HOUR.")
    models = {
        model.card.names[0]: model
        for typed in [*options.on, *prices] or ["all"]
        for model in (known if typed.strip().lower() == "all" else [model_named(typed, known)])
    }
    estimates = _estimates(options, [*models.values()], known)
    if not any(one.low_s for one in estimates):
        first = estimates[0]
        raise ConfigError(
            f"Nothing can be estimated. {first.point} on {first.on}: {first.notes[-1]}"
        )
    for one in estimates:
        choice.judge(one, prices, targets)
    figure = options.figure or (None if options.json else Path("outputs/estimate.svg"))
    is_drawn = figure and draw_cost(estimates, targets, figure)
    if options.json:
        best = next(map(asdict, choice.ranked(estimates)), None)
        print(json.dumps({"choice": best, "points": [*map(asdict, estimates)]}, indent=2))
    else:
        closing = f"Cost against latency: {figure}" if is_drawn else ""
        print_blocks([*answer_blocks(estimates, targets), closing])
    return 0


def _estimates(
    options: argparse.Namespace, models: Sequence[CardModel], known: Sequence[CardModel]
) -> list[Estimate]:
    first, *others = words = options.what
    if not others and ("=" not in first or folder_path(first).is_dir()):
        points = open_sweep(folder_path(first)).pooled
        return [scale_point(point, model, known) for point in points for model in models]
    for word in (word for word in words if "=" not in word and not word.startswith("~")):
        raise ConfigError(
            f"'{word}' is not KEY=VALUE. Give one sweep, or only overrides. Quote a card's name "
            "if it has spaces."
        )
    plan = build_plan(words, options.config_dir, options.multirun)
    for notice in plan.notices:
        print_error(notice)
    with follower(plan.import_folders) as follow:
        return [
            estimate
            for point in plan.points
            if point.repeat == 0
            for estimate in estimate_point(redact(point.label), point.config, models, follow)
        ]

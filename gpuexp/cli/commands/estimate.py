"""gpuexp estimate (SWEEP | KEY=VALUE ...) --on GPU"""

import argparse
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from gpuexp.cli.options import SWEEP_HELP, Parser, folder_path, open_sweep
from gpuexp.cli.printing.estimates import answer_blocks, cost_figure
from gpuexp.cli.printing.terminal import print_blocks
from gpuexp.cli.streams import print_error, print_json
from gpuexp.errors import ConfigError
from gpuexp.estimating.card_model import CardModel
from gpuexp.estimating.cards import card_models, model_named
from gpuexp.estimating.choice import choose, job_of, read_price, read_target
from gpuexp.estimating.estimates import Estimate, estimate_point
from gpuexp.estimating.following import follower
from gpuexp.estimating.from_run import scale_point
from gpuexp.planning.building import build_plan
from gpuexp.support.credentials import redact

_FIGURE = Path("outputs/estimate.svg")


def main(parser: Parser) -> int:
    parser.add_option("what", "SWEEP | KEY=VALUE", f"{SWEEP_HELP}; or a run's overrides", nargs="+")
    parser.add_argument("--multirun", "-m", action="store_true", help="sweep over KEY=A,B,...")
    for name, metavar, text in (
        ("--on", "GPU", 'such as "A100 80GB PCIe", or all (default: those with a price, or all)'),
        ("--price", "GPU=DOLLARS", f"its price for an hour. Costs are drawn in {_FIGURE}"),
        ("--at-most", "METRIC=VALUE", "a target, such as time_s=25ms"),
    ):
        parser.add_option(name, metavar, text, action="append", default=[])
    parser.add_config_dir()
    parser.add_json()
    options, known = parser.parse(), card_models()
    priced = [(model_named(card, known), price) for card, price in map(read_price, options.price)]
    prices = {model.card.names[0]: price for model, price in priced}
    targets = dict(map(read_target, options.at_most))
    if len(prices) < len(priced) or len(targets) < len(options.at_most):
        raise ConfigError("A card has two prices, or a metric two targets. Keep one of each.")
    if "dollars_per_million" in targets and not prices:
        raise ConfigError("A cost needs a price. Add --price CARD=DOLLARS_AN_HOUR.")
    models = {
        model.card.names[0]: model
        for typed in [*options.on, *prices] or ["all"]
        for model in (known if typed.lower() == "all" else [model_named(typed, known)])
    }
    jobs = _estimates(options, [*models.values()], known)
    estimates = [one for _, one in jobs]
    if not any(one.low_s for one in estimates) and not options.json:
        raise ConfigError(f"Nothing can be estimated. {estimates[0].on}: {estimates[0].notes[-1]}")
    rankings = choose(jobs, prices, targets)
    if options.json:
        choices = [asdict(ranking[0]) for ranking in rankings if ranking[0].meets_targets]
        print_json({"choices": choices, "points": [*map(asdict, estimates)]})
        return 0
    print_blocks(answer_blocks(rankings, targets))
    if drawn := [one for one in estimates if one.dollars_per_million and one.fits is not False]:
        _FIGURE.parent.mkdir(exist_ok=True)
        _FIGURE.write_text(cost_figure(drawn, targets.get("time_s")), encoding="utf-8")
        print(f"Cost against latency: {_FIGURE}")
    return 0


def _estimates(
    options: argparse.Namespace, models: Sequence[CardModel], known: Sequence[CardModel]
) -> list[tuple[str, Estimate]]:
    first, *others = words = options.what
    if not others and ("=" not in first or folder_path(first).is_dir()):
        return [
            (job_of(point.planned["workload"]), scale_point(point, model, known))
            for point in open_sweep(folder_path(first)).pooled
            for model in models
        ]
    for word in (word for word in words if "=" not in word and not word.startswith("~")):
        raise ConfigError(f"'{word}' is not KEY=VALUE. Give one sweep, or only overrides.")
    plan = build_plan(words, options.config_dir, options.multirun)
    print_error(*plan.notices)
    with follower(plan.import_folders) as follow:
        return [
            (job_of(point.config["workload"]), estimate)
            for point in plan.points
            if point.repeat == 0
            for estimate in estimate_point(redact(point.label), point.config, models, follow)
        ]

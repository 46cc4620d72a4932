"""Markdown tables, and targets that set the exit code."""

import statistics
from collections.abc import Iterable, Sequence

import torch


def print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{title}\n")
    for row in (headings, ["---"] * len(headings), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


class Report:
    def __init__(self) -> None:
        self.missed: list[str] = []
        device = torch.cuda.get_device_name() if torch.cuda.is_available() else "No GPU"
        print(f"{device}, torch {torch.__version__}")

    table = staticmethod(print_table)

    def target(self, name: str, measured: float, limit: float, unit: str = "") -> None:
        met, figure = measured <= limit, measured if type(measured) is int else f"{measured:.2f}"
        print(f"{'met' if met else 'MISSED'}: {name}: {figure}{unit}, limit {limit}{unit}")
        if not met:
            self.missed.append(name)


def spread_percent(values: Sequence[float]) -> float:
    return 100 * (max(values) - min(values)) / statistics.median(values)


def percent_above(value: float, reference: float) -> float:
    return 100 * (value / reference - 1)

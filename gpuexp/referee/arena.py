"""Where both sides are called. Every call goes one way, so a checked one looks like any other."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from time import perf_counter

import torch

from gpuexp.hardware.cuda.driver import reset_persisting_l2
from gpuexp.hardware.cuda.private_torch import synchronize_current_gpu
from gpuexp.hardware.cuda.seeds import torch_generators
from gpuexp.referee.guards import Settings
from gpuexp.referee.inputs import Draw, Inputs
from gpuexp.referee.loading.source import blamed_on
from gpuexp.referee.parameters import State
from gpuexp.referee.sides import Results, Side

# Entered around a call, to see its operators.
Watch = AbstractContextManager[object] | None


@dataclass(frozen=True)
class Call:
    results: Results
    # The inputs, as the call left them. The next call overwrites them.
    inputs: Draw
    time_s: float
    end_s: float


@dataclass
class Arena:
    device: torch.device
    inputs: Inputs
    settings: Settings
    # The values that the reference's buffers, such as running means, start each call with.
    buffers: State
    # What a backward pass starts from. None if there is only a forward pass.
    output_gradients: Results | None = None
    flush_cache: Callable[[], object] | None = None
    # The settings that a side changed, by its label.
    changed_settings: dict[str, set[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Bound now, before a candidate can replace them.
        self.clock = perf_counter
        self.synchronize = synchronize_current_gpu if self.device.type == "cuda" else _nothing

    def prepare(self, side: Side, draw: Draw) -> tuple[Callable[[], Results], Draw]:
        placed = self.inputs.place(draw)
        if self.device.type == "cuda":
            self.synchronize()
            reset_persisting_l2()
        with torch.no_grad():
            for name in self.buffers.keys() & side.state.keys():
                side.state[name].copy_(self.buffers[name])
        for generator in torch_generators(self.device):
            generator.manual_seed(draw.seed + 1)
        return side.bind(placed, self.output_gradients), placed

    def has_drawn_numbers(self, draw: Draw) -> bool:
        """Whether the last call, which had this draw, used torch's generators."""
        return any(
            not used.get_state().equal(
                torch.Generator(used.device).manual_seed(draw.seed + 1).get_state()
            )
            for used in torch_generators(self.device)
        )

    def call(self, side: Side, draw: Draw, when: str, watch: Watch = None) -> Call:
        """The time runs from an idle device to an idle device, so it covers every stream."""
        run, placed = self.prepare(side, draw)
        clock, synchronize, entrant = self.clock, self.synchronize, side.entrant
        if self.flush_cache:
            self.flush_cache()
        try:
            with (
                self.grad_mode(),
                blamed_on(entrant.label, when, entrant.path),
                watch or nullcontext(),
            ):
                synchronize()
                start_s = clock()
                results = run()
                synchronize()
                end_s = clock()
        finally:
            self.restore_settings(entrant.label)
        return Call(results, placed, end_s - start_s, end_s)

    def grad_mode(self) -> torch.set_grad_enabled:
        return torch.set_grad_enabled(self.output_gradients is not None)

    def restore_settings(self, label: str) -> None:
        if changed := self.settings.restore():
            self.changed_settings.setdefault(label, set()).update(changed)


def _nothing() -> None:
    pass

"""The metrics of workload=model.

They are added to a record like a step's own metrics, so other steps may use these names too.
"""

from gpuexp.results.metrics.metric import Metric, built_in, cost, exact, share, share_of_peak
from gpuexp.workloads.kernel.metrics import OF_KERNELS


def _memory(part: str, meaning: str) -> Metric:
    return built_in(f"{part}_bytes", meaning, part, part.capitalize(), shown="never")


MEMORY_PARTS = (
    _memory("weights", "The model's parameters and buffers"),
    _memory("gradients", "The parameters' gradients"),
    _memory("optimizer", "The optimizer's state"),
    _memory("cache", "The keys, values and recurrent states that a sequence keeps"),
    _memory("activations", "The most that a step holds at once, beside those four and its inputs"),
)
_ALL = (
    exact("parameters", "The model's parameters; tied ones count once"),
    exact(
        "unmasked_flops",
        "flops, with attention counted over all pairs of tokens, masked or not",
        unit="FLOP",
    ),
    share_of_peak(
        "unmasked_mfu",
        "mfu by unmasked_flops, as torchtitan and the PaLM paper count it",
        "unmasked MFU",
        "MFU without the causal discount",
        better=None,
    ),
    cost(
        "first_token_s",
        "Under generate, from the prompt to the first token",
        "first token",
        "Time to the first token",
        interval_from="time_ci",
    ),
    cost(
        "token_time_s",
        "Under generate, the mean time of each later token",
        "later token",
        "Time per later token",
        interval_from="time_ci",
    ),
    share(
        "quantization_error",
        "The norm of the output's error against the plain model, over the output's norm",
        "error",
        "Error from quantizing",
        better="lower",
    ),
    *MEMORY_PARTS,
    OF_KERNELS["compile_time_s"],
    exact("graph_breaks", "As torch.compile counts them: once in each function around a break"),
    exact("recompilations", "Graphs that were compiled after the warm-up"),
    built_in("loss", "Of the last training step", repeats="mean"),
    built_in(
        "early_loss",
        "The loss of the third training step, which is the same under any policy",
        repeats="mean",
    ),
)
OF_MODELS = {metric.name: metric for metric in _ALL}

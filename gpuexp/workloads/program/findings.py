"""What a program's record says of itself, and the advice that suits a program."""

from gpuexp.results.record import Record
from gpuexp.support.units import counted, significant

REMEDIES = {
    "compute_bound": "A narrower dtype in the program would be faster, as under torch.autocast.",
    "tf32_available": 'Call torch.set_float32_matmul_precision("high"), or use torch.autocast.',
    "power_capped": "A long job runs at this rate.",
    "launch_gaps": 'Try a larger batch, or torch.compile with mode="reduce-overhead".',
    "shape_ignored": "A program gets its sizes through workload.args.",
}
_KINDS = {
    "optimizer": "A step ends when the optimizer has stepped",
    "forward": "No optimizer stepped, so a step runs from one call of the model to the next",
    "pattern": "A step ends with each line that matches workload.step",
}
_COUNTS = {
    "tokens": "ids that the model was given, padding included",
    "loader": "rows of the DataLoader's batches",
    "input": "rows of the model's first input",
}


def steps_found(record: Record) -> str | None:
    if (found := record.method["program"])["step"] not in _KINDS:
        return found.get("why_no_steps")
    calls = found.get("model_calls", 0)
    text = _KINDS[found["step"]] + (f", and calls a model {calls} times." if calls > 1 else ".")
    if source := found.get("counted_from"):
        noun = "tokens" if source == "tokens" else "items"
        text += (
            f" Its {found.get('tokens') or found['items']:,.0f} {noun} are the {_COUNTS[source]}."
        )
    if (processes := found.get("processes", 1)) > 1:
        text += f" Work is summed over {processes} processes."
    if (scale := found.get("flops_scale", 1)) != 1:
        text += f" Steps differ in size, so one step's FLOPs were scaled by {significant(scale)}."
    if left_out := found.get("left_out"):
        text += (
            f" The time leaves out {counted(left_out, 'step')} with an evaluation, a checkpoint, a "
            "compilation or a skipped update."
        )
    if found.get("was_ended"):
        text += f" gpuexp ended the program after timing {counted(found['timed_steps'], 'step')}."
    return text

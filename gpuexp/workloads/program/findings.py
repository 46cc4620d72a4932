"""What a program's record says of itself, and the advice that suits a program."""

from gpuexp.results.record import Record

REMEDIES = {
    "compute_bound": "A narrower dtype in the program would be faster, as under torch.autocast.",
    "tf32_available": 'Call torch.set_float32_matmul_precision("high"), or use torch.autocast.',
    "power_capped": "A long job runs at this rate.",
    "launch_gaps": 'Try a larger batch, or torch.compile with mode="reduce-overhead".',
    "shape_ignored": "A program gets its sizes through workload.args.",
}


def steps_found(record: Record) -> str | None:
    return record.method["program"]["description"] or None

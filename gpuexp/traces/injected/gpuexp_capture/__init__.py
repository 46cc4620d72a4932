"""The part of gpuexp that runs inside the user's program, to trace it or to time its steps."""

# JSON with the keys folder, delay_s and duration_s.
SETTINGS_VARIABLE = "GPUEXP_CAPTURE"
# Each recording process writes NAME.state to the folder, and NAME.json once it has a trace.
STATE_SUFFIX, TRACE_SUFFIX, START_FILE = ".state", ".json", ".start"
WAITING, RECORDING, SAVING, SAVED, FAILED = "waiting", "recording", "saving", "saved", "failed"
# The library that CUDA loads into a process. It is built from cupti.c, and writes NAME.cupti.
INJECTION_VARIABLE, CUPTI_SUFFIX = "CUDA_INJECTION64_PATH", ".cupti"

# JSON with the keys folder and kind. Each process appends lines of [pid, name, value] to the file.
STEPS_VARIABLE, REPORTS_FILE = "GPUEXP_STEPS", "reports"
AUTO, OPTIMIZER, FORWARD = "auto", "optimizer", "forward"
# gpuexp creates these in the folder. The first says, as JSON, what to trace and to count.
INSPECT_FILE, STOP_FILE = "inspect", "stop"
# An empty label in a trace, between two steps.
BOUNDARY_LABEL = "gpuexp: between steps"

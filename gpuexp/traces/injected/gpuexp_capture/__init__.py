"""The part of a capture that runs inside the user's program."""

# JSON with the keys folder, delay_s and duration_s.
SETTINGS_VARIABLE = "GPUEXP_CAPTURE"
# Each recording process writes NAME.state to the folder, and NAME.json once it has a trace.
STATE_SUFFIX, TRACE_SUFFIX, START_FILE = ".state", ".json", ".start"
WAITING, RECORDING, SAVING, SAVED, FAILED = "waiting", "recording", "saving", "saved", "failed"

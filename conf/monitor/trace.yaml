# Kernels, copies and collectives with their bytes, from a profiler, in a pass after the timing.
defaults:
  - /gpuexp_schema/trace@trace
  - _self_

trace:
  _target_: gpuexp.monitors.trace.TraceMonitor
  calls: 5

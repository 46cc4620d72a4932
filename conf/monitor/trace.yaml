# Kernels, copies and collectives with their bytes, from a profiler, in a pass after the timing.
defaults:
  - /gpuexp_schema/trace@trace
  - _self_

trace:
  _base_: monitor/trace
  calls: 5

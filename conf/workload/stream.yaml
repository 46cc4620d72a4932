# STREAM's copy, scale, add and triad, on arrays of shape.bytes each.
defaults:
  - /gpuexp_schema/stream@_here_
  - _self_

_base_: workload/stream

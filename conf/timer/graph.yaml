# CUDA events around replays of the step, captured as a CUDA graph.
defaults:
  - /gpuexp_schema/component@_here_
  - _self_

_base_: timer/graph

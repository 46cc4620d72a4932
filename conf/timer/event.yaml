# CUDA events, with launch overhead hidden behind a blocking kernel.
defaults:
  - /gpuexp_schema/event@_here_
  - _self_

_base_: timer/event
blocking_kernel: true

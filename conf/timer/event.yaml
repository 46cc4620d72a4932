# CUDA events, with launch overhead hidden behind a blocking kernel.
defaults:
  - /gpuexp_schema/event@_here_
  - _self_

_target_: gpuexp.timers.event.EventTimer
blocking_kernel: true

# A one-thread kernel of a set duration, which calibrates the timers.
defaults:
  - /gpuexp_schema/spin@_here_
  - _self_

_target_: gpuexp.workloads.spin.Spin
duration_us: 100

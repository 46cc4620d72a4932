# A one-thread kernel of a set duration, which calibrates the timers.
defaults:
  - /gpuexp_schema/spin@_here_
  - _self_

_base_: workload/spin

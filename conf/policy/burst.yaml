# Short bursts after idle gaps, so that the card does not throttle: a kernel's best rate.
defaults:
  - /gpuexp_schema/burst@_here_
  - _self_

_base_: policy/burst
cache: hot
load_s: 0.015
idle_s: 0.1
min_bursts: 3
target_ci: 0.01
time_limit_s: 2.0

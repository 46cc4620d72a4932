# A kernel and its reference take turns until the speed-up is sure. workload=kernel's default.
defaults:
  - /gpuexp_schema/turns@_here_
  - _self_

_base_: policy/turns
cache: hot
min_turns: 12
target_ci: 0.004
time_limit_s: 1.5

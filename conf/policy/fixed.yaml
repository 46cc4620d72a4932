# Exact warm-up and call counts, for published protocols.
defaults:
  - /gpuexp_schema/fixed@_here_
  - _self_

_target_: gpuexp.policies.fixed.Fixed
cache: hot
warmup: 3
warmup_s: null
iterations: 20
pause_s: 0.0
sync: each
use_mean: false

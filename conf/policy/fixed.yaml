# Exact warm-up and call counts, for published protocols.
defaults:
  - /gpuexp_schema/fixed@_here_
  - _self_

_base_: policy/fixed
cache: hot
warmup: 3
warmup_s: null
iterations: 20
pause_s: 0.0
sync: each
use_mean: false

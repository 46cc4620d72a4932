# Settles under load, then keeps the device fed for a window: the rate of a long job.
defaults:
  - /gpuexp_schema/sustained@_here_
  - _self_

_base_: policy/sustained
cache: hot
settle_s: null
window_s: null
sample_s: null
duty_cycle: 1.0

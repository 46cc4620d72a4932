# Settles under load, then keeps the device fed for a window: the rate of a long job.
defaults:
  - /gpuexp_schema/sustained@_here_
  - _self_

_target_: gpuexp.policies.sustained.Sustained
cache: hot
settle_s: null
window_s: null
sample_s: null
duty_cycle: 1.0

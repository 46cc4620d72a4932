# One step at a time, on a schedule or back to back: latency, its tail, and what spikes came with.
defaults:
  - /gpuexp_schema/paced@_here_
  - _self_

_base_: policy/paced
cache: hot
period_us: null
iterations: 1000
warmup: 20
wait: spin
disable_gc: false
spike_factor: 3.0

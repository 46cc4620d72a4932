# A process that spins on whichever CPU the measuring thread is on.
defaults:
  - /gpuexp_schema/disturbance@_here_
  - _self_

_base_: disturbance/busy_core
period_s: 0.1
duty_cycle: 1.0

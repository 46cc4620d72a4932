# A process that spins on whichever CPU the measuring thread is on.
defaults:
  - /gpuexp_schema/disturbance@_here_
  - _self_

_target_: gpuexp.disturbances.busy_core.BusyCore
period_s: 0.1
duty_cycle: 1.0

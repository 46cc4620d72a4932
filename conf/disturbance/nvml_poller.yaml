# A process that reads the GPU's sensors, as a monitoring agent does.
defaults:
  - /gpuexp_schema/disturbance@_here_
  - _self_

_target_: gpuexp.disturbances.nvml_poller.NvmlPoller
period_s: 0.02
duty_cycle: 0.0

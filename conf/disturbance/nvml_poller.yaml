# A process that reads the GPU's sensors, as a monitoring agent does.
defaults:
  - /gpuexp_schema/disturbance@_here_
  - _self_

_base_: disturbance/nvml_poller
period_s: 0.02
duty_cycle: 0.0

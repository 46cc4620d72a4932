# Another process that runs kernels on the same GPU.
defaults:
  - /gpuexp_schema/disturbance@_here_
  - _self_

_base_: disturbance/gpu_process
period_s: 0.05
duty_cycle: 0.1

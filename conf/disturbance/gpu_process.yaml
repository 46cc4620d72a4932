# Another process that runs kernels on the same GPU.
defaults:
  - /gpuexp_schema/disturbance@_here_
  - _self_

_target_: gpuexp.disturbances.gpu_process.GpuProcess
period_s: 0.05
duty_cycle: 0.1

# A process that streams through host memory, on other CPUs.
defaults:
  - /gpuexp_schema/memory_traffic@_here_
  - _self_

_base_: disturbance/memory
period_s: 0.1
duty_cycle: 0.5
threads: 2
buffer_mib: 256

# The first GPU, or the CPU where there is none, with the host left to the operating system.
defaults:
  - /gpuexp_schema/placement@_here_
  - _self_

device: auto
devices: null
sms: null
numa: null
cpu_numa: null
memory_numa: null
l3: null
cpus: null

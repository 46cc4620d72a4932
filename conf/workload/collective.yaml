# A collective of shape.bytes over several ranks: NCCL on GPUs, and Gloo on CPUs.
defaults:
  - /gpuexp_schema/collective@_here_
  - _self_

_target_: gpuexp.workloads.collective.Collective
op: all_reduce
reduction: sum
ranks: null
mode: auto
share_gpu: false
algorithm: null
protocol: null
p2p: null
env: {}

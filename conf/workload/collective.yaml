# A collective of shape.bytes over several ranks: NCCL on GPUs, and Gloo on CPUs.
defaults:
  - /gpuexp_schema/collective@_here_
  - _self_

_base_: workload/collective

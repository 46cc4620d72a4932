# The product of gemm over and over, each result compared with the first bit for bit.
defaults:
  - /gpuexp_schema/burn@_here_
  - _self_

_base_: workload/burn

# A matrix product into a preallocated output, checked against float64.
defaults:
  - /gpuexp_schema/gemm@_here_
  - _self_

_base_: workload/gemm

# A pipeline of products and elementwise steps on A (m×k) and B (k×n).
defaults:
  - /gpuexp_schema/matmul_chain@_here_
  - _self_

_base_: workload/matmul_chain

# A pipeline of products and elementwise steps on A (m×k) and B (k×n).
defaults:
  - /gpuexp_schema/matmul_chain@_here_
  - _self_

_target_: gpuexp.workloads.matmul_chain.MatmulChain
pipeline: null
steps: null
pipelines:
  relu: [{matmul: B}, relu, copy]
  affine_square: [{matmul: B}, {add: 1}, {mul: 2}, square, copy]
  two_products: [{matmul: B}, {matmul: Bt}, copy]
  softmax: [{matmul: B}, softmax, copy]
  three_products: [{matmul: B}, {matmul: Bt}, {matmul: B}, copy]

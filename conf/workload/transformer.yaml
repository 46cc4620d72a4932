# A transformer block: shape.m tokens, shape.k wide, with an MLP shape.n wide.
defaults:
  - /gpuexp_schema/transformer@_here_
  - _self_

_base_: workload/transformer

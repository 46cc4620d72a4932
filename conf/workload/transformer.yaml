# A transformer block: shape.m tokens, shape.k wide, with an MLP shape.n wide.
defaults:
  - /gpuexp_schema/transformer@_here_
  - _self_

_target_: gpuexp.workloads.transformer.Transformer
mode: forward
compile: false
causal: false
heads: null

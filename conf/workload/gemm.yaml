# A matrix product into a preallocated output, checked against float64.
defaults:
  - /gpuexp_schema/gemm@_here_
  - _self_

_target_: gpuexp.workloads.gemm.Gemm
layout_a: auto
layout_b: auto
fp8_fast_accum: true
fp8_output: false
refill_output: false

# 64-bit floats.
defaults:
  - /gpuexp_schema/dtype@_here_
  - _self_

storage: float64
element_bytes: 8

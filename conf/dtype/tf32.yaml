# 32-bit floats, multiplied on tensor cores with a 10-bit mantissa.
defaults:
  - /gpuexp_schema/dtype@_here_
  - _self_

storage: float32
element_bytes: 4

# 8-bit floats (e4m3); products come out as bf16.
defaults:
  - /gpuexp_schema/dtype@_here_
  - _self_

storage: float8_e4m3fn
element_bytes: 1

# 16-bit IEEE floats.
defaults:
  - /gpuexp_schema/dtype@_here_
  - _self_

storage: float16
element_bytes: 2

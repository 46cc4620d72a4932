# 16-bit floats with the range of fp32.
defaults:
  - /gpuexp_schema/dtype@_here_
  - _self_

storage: bfloat16
element_bytes: 2

# 32-bit floats, with TF32 off.
defaults:
  - /gpuexp_schema/dtype@_here_
  - _self_

storage: float32
element_bytes: 4

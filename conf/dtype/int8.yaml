# 8-bit integers; products come out as int32.
defaults:
  - /gpuexp_schema/dtype@_here_
  - _self_

storage: int8
element_bytes: 1

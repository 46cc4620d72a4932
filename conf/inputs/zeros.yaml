# All zeros, which draw the least power.
defaults:
  - /gpuexp_schema/constant@_here_
  - _self_

_base_: inputs/constant
value: 0

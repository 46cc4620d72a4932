# All ones.
defaults:
  - /gpuexp_schema/constant@_here_
  - _self_

_target_: gpuexp.workloads.inputs.Constant
value: 1

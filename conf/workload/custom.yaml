# Your own step, from workload.factory=my_module.make.
defaults:
  - /gpuexp_schema/custom@_here_
  - _self_

_base_: workload/custom

# Your kernel against a reference: is it right, and how much faster is it?
defaults:
  - /gpuexp_schema/kernel@_here_
  - _self_

_base_: workload/kernel

# The GPU's own timestamps of the step's kernels and copies.
defaults:
  - /gpuexp_schema/component@_here_
  - _self_

_base_: timer/cupti

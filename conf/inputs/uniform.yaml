# Uniform values from 0 to 1, as torch.rand gives.
defaults:
  - /gpuexp_schema/component@_here_
  - _self_

_base_: inputs/uniform

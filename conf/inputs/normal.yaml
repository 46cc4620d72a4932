# Standard normal values.
defaults:
  - /gpuexp_schema/component@_here_
  - _self_

_base_: inputs/normal

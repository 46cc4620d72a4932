# The host's clock, with the device synchronized at both ends.
defaults:
  - /gpuexp_schema/component@_here_
  - _self_

_base_: timer/wall

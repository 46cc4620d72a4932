# Standard normal values.
defaults:
  - /gpuexp_schema/component@_here_
  - _self_

_target_: gpuexp.workloads.inputs.Normal

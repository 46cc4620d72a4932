# A copy of shape.bytes to the GPU, from it, both at once, within it, or to a peer.
defaults:
  - /gpuexp_schema/copy@_here_
  - _self_

_base_: workload/copy

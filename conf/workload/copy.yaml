# A copy of shape.bytes to the GPU, from it, both at once, within it, or to a peer.
defaults:
  - /gpuexp_schema/copy@_here_
  - _self_

_target_: gpuexp.workloads.copy.Copy
direction: h2d
pinned: true
peer: null

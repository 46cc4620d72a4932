# Other processes on the GPU.
defaults:
  - /gpuexp_schema/component@neighbours
  - _self_

neighbours:
  _target_: gpuexp.monitors.neighbours.NeighbourMonitor

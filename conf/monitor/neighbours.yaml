# Other processes on the GPU.
defaults:
  - /gpuexp_schema/component@neighbours
  - _self_

neighbours:
  _base_: monitor/neighbours

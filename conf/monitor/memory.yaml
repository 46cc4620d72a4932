# The most GPU memory that torch's tensors held.
defaults:
  - /gpuexp_schema/component@memory
  - _self_

memory:
  _base_: monitor/memory

# Fills most of the GPU's free memory with four patterns, and reads each back.
defaults:
  - /gpuexp_schema/memtest@_here_
  - _self_

_base_: workload/memtest

# A copy to the GPU, a multiplication by 3 and a copy back, of 709 floats or shape.bytes.
defaults:
  - /gpuexp_schema/round_trip@_here_
  - _self_

_base_: workload/round_trip

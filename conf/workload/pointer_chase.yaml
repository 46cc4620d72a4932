# One thread follows a shuffled chain of pointers through shape.bytes: the latency of a load.
defaults:
  - /gpuexp_schema/pointer_chase@_here_
  - _self_

_base_: workload/pointer_chase

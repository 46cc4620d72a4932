# Attention alone, by one of torch's back ends or as separate operators, checked against float64.
defaults:
  - /gpuexp_schema/attention@_here_
  - _self_

_base_: workload/attention

# Any program, unchanged: gpuexp -- python train.py
defaults:
  - /gpuexp_schema/program@_here_
  - _self_

_base_: workload/program

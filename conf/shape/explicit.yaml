# Sizes given one by one; those left out are 8192 on a GPU and 512 on a CPU.
defaults:
  - /gpuexp_schema/shape@_here_
  - _self_

size: null
m: null
n: null
k: null
batch: 1

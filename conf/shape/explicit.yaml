# Sizes given one by one; those left out suit the workload and the device.
defaults:
  - /gpuexp_schema/shape@_here_
  - _self_

size: null
m: null
n: null
k: null
batch: null
bytes: null

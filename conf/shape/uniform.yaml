# Shapes whose m, k and n are drawn uniformly, from a seed.
defaults:
  - /gpuexp_schema/shape_sampler@_here_
  - _self_

distribution: uniform
count: 8
low: 256
high: 4096
multiple: 64
seed: ${seed}
index: null
size: null
m: null
n: null
k: null
batch: null
bytes: null

# A point for each of the shapes in a list.
defaults:
  - /gpuexp_schema/shape_list@_here_
  - _self_

shapes: []
index: null
size: null
m: null
n: null
k: null
batch: null
bytes: null

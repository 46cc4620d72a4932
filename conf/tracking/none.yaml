# Writes the sweep's folder only.
defaults:
  - /gpuexp_schema/empty@_here_
  - _self_

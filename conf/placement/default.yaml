# The first GPU, or the CPU where there is none.
defaults:
  - /gpuexp_schema/placement@_here_
  - _self_

device: auto
sms: null

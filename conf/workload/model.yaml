# A whole model from Hugging Face, timm, torchvision or your own function.
defaults:
  - /gpuexp_schema/model@_here_
  - _self_

_base_: workload/model

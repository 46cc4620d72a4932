# Dense peaks from gpuexp's table of cards; a key that you set takes precedence.
defaults:
  - /gpuexp_schema/peaks@_here_
  - _self_

product: null
fp64: null
fp32: null
tf32: null
fp16: null
bf16: null
fp8: null
int8: null
bandwidth_gb_s: null

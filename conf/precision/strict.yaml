# Every sum of a 16-bit product stays in fp32.
defaults:
  - default
  - _self_

allow_fp16_reduced_precision_reduction: false
allow_bf16_reduced_precision_reduction: false

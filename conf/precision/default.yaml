# torch's defaults, except that TF32 follows the dtype.
defaults:
  - /gpuexp_schema/precision@_here_
  - _self_

allow_tf32: null
cudnn_allow_tf32: null
allow_fp16_reduced_precision_reduction: true
allow_bf16_reduced_precision_reduction: true
allow_fp16_accumulation: false
cudnn_benchmark: false
cudnn_deterministic: false

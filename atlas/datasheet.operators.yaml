# What each kind of operator reaches on a card for which it was not measured.
#
# share and bandwidth_share are of the kind that it is `like`, or else of the datasheet's peaks.
# per_sm_cycle caps the FLOPs or elements of kernels that are bound by their instructions. `fixed`
# sets a figure outright. A kind comes after those that a call of it may also launch.
#
# The figures are rounded. They come from public.operators.yaml, from the H100's kernels in the
# studies attention and awkward_sizes and in tests/data/h100_explain, and from how many passes
# torch's kernels make over their data. Those with is_assumed have no measurement behind them.
elementwise: {bandwidth_share: 0.88, fixed: {latency_us: 1.8}}
activation: {like: elementwise, per_sm_cycle: 2.4}
strided: {like: elementwise, per_sm_cycle: 1.35}
strided_copy: {like: strided}
mixed_dtypes: {like: elementwise, per_sm_cycle: 0.82}
concatenation: {like: elementwise, per_sm_cycle: 0.8, is_assumed: true}
reduction: {like: elementwise, bandwidth_share: 0.9, per_sm_cycle: 3.5, fixed: {latency_us: 4}}
indexing: {like: elementwise, bandwidth_share: 0.7, per_sm_cycle: 1.5, fixed: {latency_us: 3}}
sorting: {like: elementwise, bandwidth_share: 0.1, per_sm_cycle: 0.05, fixed: {latency_us: 15}, is_assumed: true}
optimizer: {like: elementwise, bandwidth_share: 0.88, fixed: {latency_us: 5}}
narrow_softmax: {like: elementwise, bandwidth_share: 0.9, per_sm_cycle: 1.8}
softmax: {like: elementwise, bandwidth_share: 0.75, per_sm_cycle: 1.5}
wide_softmax: {like: elementwise, bandwidth_share: 0.55, per_sm_cycle: 1.5}
softmax_backward: {like: elementwise, bandwidth_share: 0.7, per_sm_cycle: 1.5}
layer_norm: {like: elementwise, bandwidth_share: 0.75, per_sm_cycle: 1.3, fixed: {latency_us: 3}}
layer_norm_backward: {like: elementwise, bandwidth_share: 0.55, per_sm_cycle: 0.8, fixed: {latency_us: 6}}
batch_norm_inference: {like: elementwise, bandwidth_share: 0.9, per_sm_cycle: 1.8, fixed: {latency_us: 4}, is_assumed: true}
batch_norm: {like: elementwise, bandwidth_share: 0.55, per_sm_cycle: 1, fixed: {latency_us: 10}, is_assumed: true}
batch_norm_backward: {like: elementwise, bandwidth_share: 0.5, per_sm_cycle: 0.8, fixed: {latency_us: 10}, is_assumed: true}
batch_norm_inference_nchw: {like: batch_norm_inference, is_assumed: true}
batch_norm_nchw: {like: batch_norm, is_assumed: true}
batch_norm_bf16: {like: batch_norm, is_assumed: true}
batch_norm_bf16_nchw: {like: batch_norm_nchw, is_assumed: true}
batch_norm_backward_nchw: {like: batch_norm_backward, is_assumed: true}
batch_norm_backward_bf16: {like: batch_norm_backward, is_assumed: true}
batch_norm_backward_bf16_nchw: {like: batch_norm_backward_nchw, is_assumed: true}
pooling: {like: elementwise, bandwidth_share: 0.8, per_sm_cycle: 1, is_assumed: true}
pooling_backward: {like: elementwise, bandwidth_share: 0.5, per_sm_cycle: 0.4, is_assumed: true}
# Its elements are multiply-adds.
depthwise: {like: elementwise, bandwidth_share: 0.7, per_sm_cycle: 20, fixed: {latency_us: 4}, is_assumed: true}
depthwise_nchw: {like: depthwise, is_assumed: true}

matmul:
  share: 0.75
  bandwidth_share: 0.82
  fixed: {latency_us: 3.5, depth: 100, small_tiles: 0.15}
batched_matmul: {like: matmul}
# Rows that do not start at multiples of 16 bytes get the kernels of earlier architectures.
half_aligned_matmul: {like: matmul, share: 0.75, per_sm_cycle: 1150}
unaligned_matmul: {like: matmul, share: 0.4, per_sm_cycle: 400}
convolution: {like: matmul, share: 0.85, fixed: {latency_us: 5}, is_assumed: true}
padded_convolution: {like: convolution, share: 0.6, per_sm_cycle: 900, is_assumed: true}
# What cuDNN does around a convolution whose channels are not last.
transposition: {like: elementwise, bandwidth_share: 0.85, is_assumed: true}

# The back end that torch prefers on the card.
attention: {like: matmul, share: 0.8, bandwidth_share: 1.05, fixed: {latency_us: 8, depth: 150, small_tiles: 0.25}}
flash_attention: {like: attention, per_sm_cycle: 1380, fixed: {depth: 120, small_tiles: 0.13}}
efficient_attention: {like: attention, share: 0.7, per_sm_cycle: 690, fixed: {depth: 80, small_tiles: 0.13}}
attention_backward: {like: attention, share: 0.87, bandwidth_share: 0.6, fixed: {latency_us: 15}}
flash_attention_backward: {like: flash_attention, share: 0.87, bandwidth_share: 0.6, fixed: {latency_us: 15}}
efficient_attention_backward: {like: efficient_attention, share: 0.7, bandwidth_share: 0.6, fixed: {latency_us: 15}, is_assumed: true}
# What these add to an attention. Their elements are its pairs of a query and a key.
attention_mask: {like: elementwise, per_sm_cycle: 4.2}
attention_dropout: {like: elementwise, per_sm_cycle: 2.8}

# Over PCIe 4.0, with 16 lanes. A collective's bytes are those of nccl-tests' bus bandwidth.
host_copy: {fixed: {gb_s: 24, latency_us: 10}}
all_reduce: {fixed: {gb_s: 15, latency_us: 25}}
all_gather: {fixed: {gb_s: 15, latency_us: 25}}

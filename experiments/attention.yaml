question: What does a fused attention kernel gain?
source: >-
  The benchmark of Dao-AILab/flash-attention, and PyTorch's blog on FlashAttention-3 (2024). On an
  H100, version 2 reaches 350 TFLOP/s in fp16, and version 3 reaches 640 to 660 at 8,192 tokens.
answer:
  - Flash attention is {fusing_gains} as fast as separate operators.
  - Unfused, a sequence four times as long takes {unfused_memory_is_square} the memory.
  - cuDNN's kernel for Hopper is {hopper_kernel_gains} as fast as FlashAttention-2.

sweep:
  workload: attention
  dtype: fp16
  shape: {heads: 16, head_size: 128}
  policy: {name: fixed, warmup: 5, iterations: 30, sync: end}
  timer: event
quick_cpu:
  dtype: fp32
  shape: {heads: 2, head_size: 16}
  policy: {warmup: 1, iterations: 3}
  timer: wall

arms:
  forward:
    about: The source's shapes, a width of 2,048 and 16,384 tokens in all.
    workload: {back_end: [unfused, efficient, flash, cudnn], mask: [none, causal]}
    cases:
      - {shape: {tokens: 512, batch: 32}}
      - {shape: {tokens: 1024, batch: 16}}
      - {shape: {tokens: 2048, batch: 8}}
      - {shape: {tokens: 4096, batch: 4}}
      - {shape: {tokens: 8192, batch: 2}}
      - {shape: {tokens: 16384, batch: 1}}
    quick:
      workload: {back_end: [unfused, flash, cudnn], mask: none}
      cases: [{shape: {tokens: 2048, batch: 8}}, {shape: {tokens: 8192, batch: 2}}]
    quick_cpu:
      workload.back_end: [unfused, flash]
      cases: [{shape: {tokens: 64, batch: 4}}, {shape: {tokens: 256, batch: 1}}]
  narrow_heads:
    about: Heads of 64.
    workload: {back_end: [flash, cudnn], mask: [none, causal]}
    shape: {heads: 32, head_size: 64, tokens: 8192, batch: 2}
    quick: {workload.mask: none}
    quick_cpu: &one_small {workload.back_end: flash, shape: {tokens: 64, batch: 1}}
  train:
    about: Forward and backward.
    workload: {mode: train, back_end: [unfused, flash, cudnn], mask: [none, causal]}
    shape: {tokens: 8192, batch: 2}
    quick: {workload: {back_end: flash, mask: none}}
    quick_cpu: *one_small

derived:
  # The source counts what the backward pass computes again: 3.5 forward passes, and not 3.
  - {name: source_tflops, title: As the source counts, unit: TFLOP/s, multiply: [tflops, 3.5], divide: 3}
  - {name: sequence_bytes, title: Memory per sequence, unit: B, multiply: peak_memory_bytes, divide: shape.batch}

claims:
  # These should carry over.
  - name: fusing_gains
    says: Flash attention is at least twice as fast as separate operators, in the geometric mean
    kind: ratio
    metric: tflops
    where: {arm: forward}
    of: {workload.back_end: flash}
    to: {workload.back_end: unfused}
    reduce: geomean
    above: 2
    min_compute_capability: 8.0
  - &memory
    name: unfused_memory_is_square
    says: Unfused, a sequence's memory grows with the square of its length
    published: 16
    kind: ratio
    metric: sequence_bytes
    where: {arm: forward, workload.back_end: unfused, workload.mask: none}
    of: {shape.tokens: 8192, shape.batch: 2}
    to: {shape.tokens: 2048, shape.batch: 8}
    near: 16
    within: 20%
    hardware: gpu
  - <<: *memory
    name: fused_memory_is_linear
    says: Fused, a sequence's memory grows in line with its length
    published: 4
    where: {arm: forward, workload.back_end: flash, workload.mask: none}
    near: 4
  # These are about Hopper. torch's flash back end is FlashAttention-2, and cuDNN's stands in for 3.
  - name: hopper_kernel_gains
    says: A kernel made for Hopper is 1.5 to 2 times as fast as FlashAttention-2
    published: 1.5× to 2×
    kind: ratio
    metric: tflops
    where: {arm: forward, shape.tokens: 8192, workload.mask: none}
    of: {workload.back_end: cudnn}
    to: {workload.back_end: flash}
    above: 1.5
    below: 2
    hardware: [H100, H200]
  - &on_h100
    name: flash_2_rate
    says: FlashAttention-2 has the published rate
    published: 350
    metric: tflops
    where: {arm: forward, shape.tokens: 8192, workload.mask: none, workload.back_end: flash}
    near: 350
    within: 10%
    hardware: H100 SXM
  - <<: *on_h100
    name: flash_3_rate
    says: cuDNN's kernel has FlashAttention-3's published rate
    published: 650
    where: {arm: forward, shape.tokens: 8192, workload.mask: none, workload.back_end: cudnn}
    near: 650

tables:
  - title: The forward pass without a mask
    where: {arm: forward, workload.mask: none}
    rows: shape.tokens
    columns: workload.back_end
    values: tflops
    published: {8192: {flash: 350, cudnn: 640 to 660}}
  - title: Forward and backward, at 8,192 tokens
    where: {arm: train}
    rows: [workload.mask, workload.back_end]
    values: [tflops, source_tflops]

figures:
  - &by_length
    kind: lines
    title: The forward pass without a mask
    where: {arm: forward, workload.mask: none}
    x: shape.tokens
    x_title: Tokens in a sequence
    y: tflops
  - kind: heatmap
    title: The forward pass, by back end and length
    where: {arm: forward}
    rows: [workload.mask, workload.back_end]
    columns: shape.tokens
    y: tflops
  - <<: *by_length
    title: Memory per sequence, which is alike for all fused kernels
    where: {arm: forward, workload.mask: none, workload.back_end: [unfused, flash]}
    y: sequence_bytes

labels:
  workload.back_end: Back end
  workload.back_end=efficient: memory-efficient
  workload.back_end=flash: FlashAttention-2
  workload.back_end=cudnn: cuDNN
  workload.back_end=unfused: unfused
  workload.mask: Mask
  workload.mask=none: no mask
  shape.tokens: Tokens

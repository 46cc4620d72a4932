# The points on which comparison.py and other_card.py check compare and estimate.
question: How long do steps from all over the roofline take?

sweep:
  policy: burst
  dtype: bf16

arms:
  gemm:
    workload: gemm
    cases:
      - {shape.size: [512, 2048, 8192]}
      - {shape.size: 4096, dtype: [fp32, tf32, fp16, fp8]}
      - {shape.size: 16384, shape.m: [16, 256]}
  stream:
    workload: stream
    dtype: fp32
    cases:
      - {shape.bytes: 1GiB, workload.op: [copy, scale, add, triad]}
      - {shape.bytes: [8MiB, 128MiB], workload.op: triad}
  transformer:
    workload: transformer
    workload.mode: [forward, train]
    shape.m: [64, 2048]
  spin:
    workload: {name: spin, duration_us: 100}
  other_spins:
    workload: {name: spin, duration_us: [10, 1000]}
  sustained:
    workload: [gemm, stream, transformer]
    policy: sustained

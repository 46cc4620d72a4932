question: How fast is each kind of operator on this card?
answer:
  - Give this sweep to gpuexp atlas. It fits the card's model, which estimate then uses.

sweep:
  workload: custom
  dtype: fp16
  policy: {name: burst, time_limit_s: 0.3, idle_s: 0.05}
  monitor: none
  share_process: true
quick_cpu:
  dtype: fp32
  policy: {name: fixed, iterations: 3}

arms:
  products:
    about: Linear layers, from one token to many.
    workload: {name: gemm, layout_b: col}
    dtype: [fp32, tf32, fp16, bf16]
    cases:
      - {shape: {m: [1, 32, 256, 2048], n: 14336, k: 4096}}
      - {shape: {m: [8, 1024], n: 1024, k: 1024}}
      - {shape: {m: 32768, n: [768, 3072], k: [256, 768]}}
      - {shape: {m: 768, n: 3072, k: 16384}}
      - {shape.size: 8192}
    quick_cpu: &small {cases: [{shape.size: 64}]}
  other_products:
    workload: gemm
    dtype: [fp8, int8, fp64]
    cases: [{shape: {m: [32, 4096], n: 8192, k: 4096}}]
    quick_cpu: *small
  batched:
    workload: gemm
    dtype: [fp32, fp16]
    cases:
      - {shape: {batch: 256, m: 512, n: [64, 512], k: [64, 512]}}
      - {shape: {batch: [8, 512], m: 1, n: 2048, k: 128}}
    quick_cpu: *small
  unaligned:
    about: Rows that do not start at multiples of 16 bytes.
    workload: gemm
    cases:
      - {shape: {m: [64, 4096], n: [50257, 30522], k: 768}}
      - {shape: {m: 4096, n: 768, k: [50257, 30522]}}
    quick_cpu: *small
  power_limit:
    about: The same products, for long enough to meet the power limit.
    workload: {name: gemm, layout_b: col}
    dtype: [fp32, tf32, fp16, bf16, fp8]
    policy: {name: sustained, settle_s: 1, window_s: 1}
    shape.size: 8192
    quick_cpu: {shape.size: 64}
  streaming:
    about: Operators that pass over their data, from the launch floor to far beyond the cache.
    workload.factory: &factory gpuexp.study_steps.operators.make
    cases:
      - workload.args:
          operator: [add, gelu, broadcast, layer_norm, look_up, swap_halves]
          sizes: [4x1024, 262144x1024]
        dtype: [fp16, fp32]
      - workload.args: {operator: [widen, add_to_fp32], sizes: [4x1024, 131072x1024]}
      - workload.args: {operator: sum, dim: [0, 1], sizes: [64x1024, 131072x1024]}
      - workload.args: {operator: sort, sizes: [4x128, 16384x1024]}
      - workload.args: {operator: adamw, sizes: [32x1024, 65536x1024]}
        dtype: fp32
      - workload.args: {operator: softmax, sizes: [262144x512, 32768x4096, 2048x50304], backward: [false, true]}
        dtype: [fp16, fp32]
      - workload.args: {operator: layer_norm, sizes: [64x1024, 131072x768], backward: true}
        dtype: [fp16, fp32]
    quick_cpu: {cases: [{workload.args: {operator: add, sizes: 4x1024}}]}
  images:
    workload.factory: *factory
    workload.args.channels_last: [false, true]
    cases:
      - workload.args: {operator: batch_norm, training: false, sizes: &images [2x256x14x14, 128x256x56x56]}
      - workload.args: {operator: batch_norm, training: true, backward: [false, true], sizes: *images}
      - workload.args: {operator: max_pool, backward: [false, true], sizes: 128x64x112x112}
      - workload.args: {operator: convolution, window: [3, 7], sizes: 128x192x28x28}
      - workload.args: {operator: convolution, outputs: 64, window: 7, stride: 2, sizes: 128x3x224x224}
      - workload.args: {operator: convolution, outputs: 64, window: [1, 3], sizes: [1x64x56x56, 256x64x56x56]}
      - workload.args:
          {operator: convolution, outputs: 256, window: [1, 3], sizes: 256x512x14x14, backward: [false, true]}
    quick_cpu: {cases: [{workload.args: {operator: convolution, sizes: 1x8x8x8}}]}
  attention:
    about: Sizes are batch, heads, tokens and width.
    workload.factory: *factory
    workload.args.operator: attention
    cases:
      - workload.args: {sizes: [64x16x256x64, 4x16x4096x64, 4x16x4096x128], backward: [false, true]}
      - workload.args: {sizes: [16x16x1024x128, 16x16x1024x64], is_causal: true}
      - workload.args: {sizes: [1x8x1024x128, 64x8x4096x128], queries: 1}
      - workload.args: {sizes: [16x16x1024x64, 4x16x4096x128], back_end: [flash, efficient], backward: [false, true]}
      - workload.args: {sizes: 16x16x1024x64, has_mask: true, backward: [false, true]}
      - workload.args: {sizes: 16x16x1024x64, dropout_p: 0.1, backward: [false, true]}
    quick_cpu: {cases: [{workload.args.sizes: 1x2x16x16}]}

figures:
  - {kind: scatter, title: The rate of products, x: flops, y: tflops, where: {arm: products}}

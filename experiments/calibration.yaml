question: How fast is each kind of operator on this card?
answer:
  - Give this sweep to gpuexp atlas. It fits the card's model, which estimate then uses.

sweep:
  workload: custom
  dtype: fp16
  policy: {name: burst, time_limit_s: 0.3, idle_s: 0.05}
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
      - {shape: {m: 768, n: 3072, k: 16384}, workload: {layout_a: col, layout_b: row}}
      - {shape: {m: 16384, n: 768, k: 3072}, workload.layout_b: row}
      - {shape.size: 8192}
    quick_cpu: &small {cases: [{shape.size: 64}]}
  other_products:
    workload: gemm
    dtype: [fp8, int8, fp64]
    cases: [{shape: {m: [32, 2048], n: 32768, k: 4096}}]
    quick_cpu: *small
  batched:
    workload: gemm
    dtype: [fp32, fp16]
    cases:
      - {shape: {batch: 1024, m: 512, n: [64, 512], k: [64, 512]}}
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
      - dtype: [fp16, fp32]
        workload.args.call:
          - add 4096 4096
          - add 131072x1024 131072x1024
          - nn.functional.gelu 131072x1024
          - mul 4x1024 1024
          - mul 131072x1024 1024
          - embedding 131072x1024 131072:int64
      - workload.args.call: [Tensor.float 131072x1024, "add 131072x1024 131072x1024:float32"]
      - workload.args: {call: [Tensor.repeat 4x1024, Tensor.repeat 32768x1024], repeats: [[4, 1]]}
      - workload.args: {call: [cat 64x128, cat 1048576x128], chunks: 2, dim: 1}
      - workload.args: {call: [sum 64x1024, sum 131072x1024], dim: [0, 1]}
      - workload.args.call: [sort 4x128, sort 16384x1024]
      - dtype: fp32
        workload.args:
          call: [_foreach_addcmul_ 32768 32768 32768, _foreach_addcmul_ 67108864 67108864 67108864]
          chunks: 32
      - dtype: [fp16, fp32]
        workload.args:
          call: [log_softmax 262144x512, log_softmax 32768x4096, log_softmax 2048x50304]
          dim: 1
          backward: [false, true]
      - dtype: [fp16, fp32]
        workload.args:
          call: [layer_norm 64x768 weight=768 bias=768, layer_norm 131072x768 weight=768 bias=768]
          normalized_shape: [[768]]
          backward: [false, true]
    quick_cpu: {cases: [{workload.args.call: add 4096 4096}]}
  images:
    workload.factory: *factory
    workload.args.channels_last: [false, true]
    cases:
      - workload.args.call:
          - nn.functional.batch_norm 2x256x14x14 256 256 256 256
          - nn.functional.batch_norm 128x256x56x56 256 256 256 256
      - dtype: [fp16, bf16]
        workload.args:
          call:
            - nn.functional.batch_norm 32x256x14x14 256:float32 256:float32 256:float32 256:float32
            - nn.functional.batch_norm 128x256x56x56 256:float32 256:float32 256:float32 256:float32
          training: true
          backward: [false, true]
      - workload.args:
          {call: max_pool2d 128x64x112x112, kernel_size: 3, stride: 2, backward: [false, true]}
      - workload.args:
          {call: [conv2d 128x192x28x28 192x1x3x3, conv2d 128x192x28x28 192x1x7x7], groups: 192, padding: same}
      - workload.args: {call: conv2d 128x3x224x224 64x3x7x7, stride: 2, padding: 3}
      - workload.args:
          call:
            - conv2d 1x64x56x56 64x64x3x3
            - conv2d 256x64x56x56 64x64x3x3
            - conv2d 256x256x56x56 64x256x1x1
            - conv2d 256x256x14x14 256x256x3x3
            - conv2d 256x1024x14x14 256x1024x1x1
          padding: same
          backward: [false, true]
    quick_cpu: {cases: [{workload.args.call: conv2d 1x8x8x8 8x8x3x3}]}
  attention:
    about: Sizes are batch, heads, tokens and width.
    workload.factory: *factory
    cases:
      - workload.args:
          call:
            - nn.functional.scaled_dot_product_attention 64x16x256x64 64x16x256x64 64x16x256x64
            - &short nn.functional.scaled_dot_product_attention 16x16x1024x64 16x16x1024x64 16x16x1024x64
            - &long nn.functional.scaled_dot_product_attention 4x16x4096x128 4x16x4096x128 4x16x4096x128
          is_causal: [false, true]
          backward: [false, true]
      - workload.args.call:
          - nn.functional.scaled_dot_product_attention 1x8x1x128 1x8x1024x128 1x8x1024x128
          - nn.functional.scaled_dot_product_attention 32x8x1x128 32x8x4096x128 32x8x4096x128
      - workload.args: {call: [*short, *long], back_end: [flash, efficient], backward: [false, true]}
      - workload.args: {call: *short, dropout_p: 0.1, backward: [false, true]}
      - workload.args:
          call: >-
            nn.functional.scaled_dot_product_attention 16x16x1024x64 16x16x1024x64 16x16x1024x64
            16x1x1024x1024:float16
          backward: [false, true]
    quick_cpu:
      cases: [{workload.args.call: nn.functional.scaled_dot_product_attention 1x2x8x8 1x2x8x8 1x2x8x8}]

figures:
  - {kind: scatter, title: The rate of products, x: flops, y: tflops, where: {arm: products}}

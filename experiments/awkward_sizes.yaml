question: What does a badly chosen size cost a matrix product?
source: >-
  stas00/ml-engineering, its chapter on training performance and swiglu-maf-bench.py. On an H100, a
  width of 10,922 gave 272.73 TFLOP/s, and nearby multiples of 32 gave 395 to 398.
answer:
  - A width of 10,922 runs at {unaligned_loses} the rate of 10,944.
  - GPT-2's last product takes {odd_vocabulary_loses} as long with 50,257 words as with 50,304.
  - One column of tiles past a full wave, the rate is {one_tile_more} what it was.

sweep:
  workload: gemm
  dtype: fp16
  share_process: true
quick_cpu:
  dtype: fp32

arms:
  widths:
    about: The source's search. Four products at once, 50 warm-ups and 100 calls.
    shape: {batch: 4, m: 4096, n: 4096, k: [10848, 10880, 10912, 10922, 10944, 11008]}
    policy: {name: fixed, warmup: 50, iterations: 100, sync: end}
    timer: event
    # Otherwise each width would start with the heat of the one before.
    rest_s: 1
    quick_cpu:
      {shape: {batch: 1, m: 16, n: 16}, policy: {warmup: 2, iterations: 5}, timer: wall, rest_s: null}
  vocabulary:
    about: GPT-2's last layer, for 12 sequences of 1,024 tokens.
    workload.layout_b: col
    shape: {m: 12288, k: 768, n: [50257, 50304]}
    policy: &bursts {name: burst, time_limit_s: 1}
    quick_cpu: {shape: {m: 8, k: 16}, policy.time_limit_s: 0.1}
  waves:
    about: >-
      A product that grows by 128 columns at a time. At 2,816 it is 132 tiles of 128 × 256, one for
      each SM of an H100 SXM.
    shape: {m: 1536, k: 8192, n: "range(2048,6145,128)"}
    policy: *bursts
    quick: {shape.n: [2560, 2816, 2944, 3328]}
    quick_cpu: {shape: {m: 16, k: 64}, policy.time_limit_s: 0.1}

claims:
  # These should carry over to any card with tensor cores.
  - &loss
    name: unaligned_loses
    says: The width that is no multiple of 8 loses clearly
    published: 0.685
    kind: ratio
    metric: tflops
    where: {arm: widths}
    of: {shape.k: 10922}
    to: {shape.k: 10944}
    below: 0.85
    min_compute_capability: 7.0
  - name: aligned_tie
    says: The aligned widths tie
    published: 395 to 398
    kind: plateau
    metric: tflops
    where: {arm: widths, shape.k: [10848, 10880, 10912, 10944, 11008]}
    within: 5%
    hardware: gpu
  - name: odd_vocabulary_loses
    says: An odd vocabulary makes the last layer much slower
    kind: ratio
    metric: time_s
    where: {arm: vocabulary}
    of: {shape.n: 50257}
    to: {shape.n: 50304}
    above: 1.5
    min_compute_capability: 7.0
  # These are about one card.
  - <<: *loss
    name: loses_as_published
    says: On an H100, the width of 10,922 loses as much as in the source
    below: null
    near: 0.685
    within: 15%
    hardware: H100
    cause: One of the two rates is not the source's. The table shows which.
  - <<: *loss
    name: one_tile_more
    says: With 132 SMs, the rate drops by a tenth or more just past a full wave
    published: One tile more costs a whole wave
    where: {arm: waves}
    of: {shape.n: 2944}
    to: {shape.n: 2816}
    below: 0.9
    hardware: [H100 SXM, H200 SXM]
    cause: cuBLAS may choose another tile there, which fills the wave again. Each record names its kernel.

tables:
  - title: Four products of 4096 × k × 4096
    where: {arm: widths}
    rows: shape.k
    values: tflops
    published: {10848: 395, 10880: 395, 10912: 395, 10922: 272.73, 10944: 398.38, 11008: 395}

figures:
  - {kind: bars, title: Rate by the inner size, y: tflops, where: {arm: widths}}
  - kind: lines
    title: Rate as the product outgrows a wave
    where: {arm: waves}
    x: shape.n
    x_title: Columns of the result
    y: tflops

labels:
  shape.k: Inner size

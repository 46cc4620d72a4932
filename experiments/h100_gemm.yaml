question: Does an H100 reach the published ceilings for matrix products?
source: >-
  stas00/ml-engineering (accelerator chapter), pranjalssh/fast.cu (README) and
  Azure/AI-benchmarking-guide (ND H100 v5), each for an H100 SXM. The claim on zeros is Horace
  He's, from an A100.
answer:
  - >-
    It matches fast.cu's 795 TFLOP/s in bf16, with {fast_cu_bf16} for a burst from idle.
  - It matches ml-engineering's 794.5 in bf16, with {ml_engineering_bf16}.
  - It matches ml-engineering's 1402.6 in fp8, with {ml_engineering_fp8}.
  - It matches Azure's 1290.1 in fp8, with {azure_fp8}.
  - >-
    A long job gets less: {sustained_is_below_burst} the rate of a burst from idle.
  - >-
    The values matter: zeros run {zeros_are_faster} as fast as normal inputs, on
    {zeros_draw_less} the power.

sweep:
  workload: gemm
  inputs: normal
  shape.size: 8192
quick_cpu:
  shape.size: 128

arms:
  ml_engineering:
    about: >-
      30 s of warm-up, then the mean of 100 calls, each after a cache flush and a random refill of
      the output.
    workload: {layout_b: col, refill_output: true, fp8_output: true}
    policy: {name: fixed, warmup_s: 30, iterations: 100, use_mean: true, cache: cold}
    timer: {name: event, blocking_kernel: false}
    cases:
      - {dtype: bf16, shape: {m: 2048, n: 2048, k: 13312}}
      - {dtype: fp8, shape: {m: 1024, n: 9216, k: 14336}}
    quick: {policy.warmup_s: 1}
    quick_cpu: {timer: wall, policy: {warmup_s: 0.1, iterations: 5}}
  fast_cu:
    about: Eight launches after 5 s of idle.
    dtype: bf16
    policy: {name: fixed, warmup: 1, pause_s: 5, iterations: 8, sync: end}
    timer: event
    quick_cpu: {timer: wall, policy.pause_s: 0}
  azure:
    about: 10,000 warm-ups, then 1,000 calls.
    dtype: fp8
    policy: {name: fixed, warmup: 10000, iterations: 1000, sync: end}
    timer: event
    quick: {policy.warmup: 1000}
    quick_cpu: {timer: wall, policy: {warmup: 10, iterations: 10}}
  sustained:
    about: Settled under load, then timed for 2 s.
    dtype: bf16
    inputs: [normal, zeros]
    policy: sustained

# Cards of one model differ by about 5%, which is the tolerance on every published figure.
claims:
  - &published
    name: ml_engineering_bf16
    says: bf16 2048×2048×13312 matches ml-engineering's rate
    published: 794.5
    metric: tflops
    where: {arm: ml_engineering, dtype: bf16}
    near: 794.5
    within: 5%
    hardware: H100 80GB HBM3
    full_only: true
  - <<: *published
    name: ml_engineering_fp8
    says: fp8 1024×9216×14336, with fp8 output, matches ml-engineering's rate
    published: 1402.6
    where: {arm: ml_engineering, dtype: fp8}
    near: 1402.6
  - <<: *published
    name: fast_cu_bf16
    says: bf16 8192³ from idle matches fast.cu's rate for cuBLAS
    published: 795
    where: {arm: fast_cu}
    near: 795
    full_only: false
  - <<: *published
    name: azure_fp8
    says: fp8 8192³ after 10,000 warm-ups matches Azure's rate
    published: 1290.1
    where: {arm: azure}
    near: 1290.1
  - name: sustained_is_below_burst
    says: Sustained load is slower than a burst from idle
    kind: ratio
    metric: tflops
    of: {arm: sustained, inputs: normal}
    to: {arm: fast_cu}
    below: 0.95
    hardware: gpu
  - &zeros
    name: zeros_are_faster
    says: Zeros multiply faster than normal inputs
    published: Faster
    kind: ratio
    metric: tflops
    where: {arm: sustained}
    of: {inputs: zeros}
    to: {inputs: normal}
    above: 1.02
    hardware: gpu
  - <<: *zeros
    name: zeros_draw_less
    says: Zeros draw less power
    published: Less
    metric: power_w
    above: null
    below: 0.98

figures:
  - {kind: bars, title: Measured against published and the datasheet, y: tflops, color: dtype}
  - {kind: timeline, title: Normal inputs and zeros under sustained load, where: {arm: sustained}}
  - {kind: roofline, color: arm, marker: dtype}

labels:
  ml_engineering: ML Engineering
  fast_cu: fast.cu
  azure: Azure
  dtype=bf16: bf16
  dtype=fp8: fp8
  inputs=normal: normal inputs
  inputs=zeros: zeros

question: Why is my matmul so far below the datasheet?
source: >-
  PyTorch forum, "Cannot reach theoretical performance with torch.matmul". On an RTX 3080, with a
  peak of 29.77 TFLOP/s in fp32, it reported 9.86. Its script counted n³ operations for a product.
answer:
  - >-
    Count 2n³ operations for a product, and not n³, which halves every figure. Counted so, a
    plain loop of large products reaches at least {post_above_half} of the peak in every dtype.
  - Plain fp32 leaves the tensor cores idle. TF32 is {tf32_beats_fp32} as fast.
  - Warm up first. The first call takes at least {first_call_is_slow} as long as the later ones.
  - >-
    At this size the launches do not matter: a CUDA graph gives {graph_is_no_help} the rate, and a
    sync after each call {sync_is_no_harm}.

sweep:
  workload: gemm
  shape.size: 16384
  inputs: normal
quick:
  shape.size: 8192
quick_cpu:
  shape.size: 256

arms:
  post:
    about: The post's protocol, 100 calls without warm-up under a wall clock with one final sync.
    dtype: [fp16, fp32, tf32]
    policy: {name: fixed, warmup: 0, iterations: 100, sync: end}
    timer: wall
    # In a shorter loop, the first call's start-up would weigh more than it did in the post.
    quick: {shape.size: 16384}
    quick_cpu: {policy.iterations: 20}
  each_alone:
    about: Ten calls without warm-up, each timed alone.
    dtype: [fp16, tf32]
    policy: {name: fixed, warmup: 0, iterations: 10, sync: each}
    timer: wall
  warmed:
    about: A second poster's protocol, one warm-up and 20 calls, eagerly and as a graph.
    dtype: tf32
    policy: {name: fixed, warmup: 1, iterations: 20, use_mean: true}
    cases:
      - {timer: wall, policy.sync: end}
      - {timer: wall, policy.sync: each}
      - {timer: graph, policy.sync: end}
  sound:
    about: Settled under load, then timed for 2 s.
    dtype: [fp16, fp32, tf32]
    policy: sustained
    quick: {dtype: [fp32, tf32]}

claims:
  - name: post_above_half
    says: Counted rightly, the post's protocol reaches over half the peak
    published: 33% in fp32, counting n³
    metric: mfu
    where: {arm: post}
    above: 0.5
    hardware: gpu
  - name: sound_well_above_half
    says: Under sustained load, a large product reaches well over half the peak
    metric: mfu
    where: {arm: sound}
    above: 0.6
    hardware: gpu
  - name: tf32_beats_fp32
    says: TF32 beats fp32 where it exists
    published: 1.54
    kind: ratio
    metric: tflops
    where: {arm: sound}
    of: {dtype: tf32}
    to: {dtype: fp32}
    above: 1.1
    min_compute_capability: 8.0
  - name: first_call_is_slow
    says: The first call is slower than the median one
    published: 1.4× in fp16, 2.5× in TF32
    kind: ratio
    metric: time_first_s
    to_metric: time_s
    where: {arm: each_alone}
    above: 1.2
  - name: graph_is_no_help
    says: A CUDA graph runs at the eager rate
    published: 0.998
    kind: ratio
    metric: tflops
    where: {arm: warmed, policy.sync: end}
    of: {timer: graph}
    to: {timer: wall}
    near: 1
    within: 10%
    hardware: gpu
  - name: sync_is_no_harm
    says: A sync after each call gives the rate of one sync at the end
    published: 1.03
    kind: ratio
    metric: tflops
    where: {arm: warmed, timer: wall}
    of: {policy.sync: each}
    to: {policy.sync: end}
    near: 1
    within: 10%
    hardware: gpu
  - name: twice_the_post
    says: On the post's card, fp32 runs at twice the reported rate
    published: 9.86
    metric: tflops
    where: {arm: post, dtype: fp32}
    near: 19.72
    within: 10%
    hardware: GeForce RTX 3080
    full_only: true

figures:
  - kind: bars
    title: Rate against the datasheet, under the post's protocol and a sound one
    y: tflops
    color: dtype
    where: {arm: [post, sound]}
  - {kind: samples, title: Each call without a warm-up, where: {arm: each_alone}}
  - {kind: timeline, title: Power and clock under sustained load, where: {arm: sound}}

labels:
  post: the post's protocol
  sound: settled
  dtype=fp16: fp16
  dtype=fp32: fp32
  dtype=tf32: TF32

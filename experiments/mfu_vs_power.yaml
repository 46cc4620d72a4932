question: Do watts follow MFU, the share of its peak rate that a GPU reaches?
source: >-
  A public gist, "Are MFU correlated with watt usage in practice?". It polls the power around 40
  bf16 pipelines of random shapes, in two versions, and gives no value for the correlation.
answer:
  - >-
    Not for large products. Once the load has settled, every one draws at least
    {large_shapes_sit_at_limit} the power limit, whatever its MFU.
  - >-
    Watts do follow MFU in products small enough to stay below the power limit
    ({below_limit_follows_mfu}).
  - >-
    A published script sees varied watts because its sensor lags. Its first version reads
    {version_1_reads_low} the settled draw, and its watts follow the length of the run
    ({version_1_follows_length}).
  - >-
    In the published script's second version, the watts follow the length of the run
    ({version_2_follows_length}).

sweep:
  dtype: bf16
  inputs: normal
quick_cpu:
  dtype: fp32

arms:
  version_1:
    about: >-
      The gist's first version: 3 warm-ups and 10 calls, with the mean of a poll every 20 ms from
      0.5 s before the calls.
    workload: matmul_chain
    shape: &wide_shapes
      {name: log_uniform, seed: 42, count: 40, low: 2000, high: 108000, multiple: 256}
    cases: &eight_shapes_each
      - {workload.pipeline: relu, shape.index: "range(0,8)"}
      - {workload.pipeline: affine_square, shape.index: "range(8,16)"}
      - {workload.pipeline: two_products, shape.index: "range(16,24)"}
      - {workload.pipeline: softmax, shape.index: "range(24,32)"}
      - {workload.pipeline: three_products, shape.index: "range(32,40)"}
    policy: {name: fixed, warmup: 3, pause_s: 0.5, iterations: 10, sync: end}
    monitor:
      name: polled_power
      polled_power: {sensor: usage, period_s: 0.02, lead_in_s: 0.5, statistic: mean}
    quick: &three_shapes
      cases:
        - {workload.pipeline: relu, shape.index: 1}
        - {workload.pipeline: two_products, shape.index: 19}
        # Its softmax takes much of the time, so its MFU is low.
        - {workload.pipeline: softmax, shape.index: 31}
    quick_cpu: &small_enough {shape.low: 256, shape.high: 512}
  version_2:
    about: >-
      Its second version: smaller shapes, 3 s of rest, 30 warm-ups and 100 calls, with the median
      of a poll every 100 ms from 0.1 s before. The energy counter watches too, and gives a figure
      where the calls last long enough.
    workload: matmul_chain
    shape: {<<: *wide_shapes, high: 58000}
    cases: *eight_shapes_each
    rest_s: 3
    policy: {name: fixed, warmup: 30, iterations: 100, sync: end}
    monitor:
      name: polled_power+energy
      polled_power: {sensor: usage, period_s: 0.1, lead_in_s: 0.1, statistic: median}
      energy: {lead_in_s: 0.1}
    quick:
      cases: [{workload.pipeline: relu, shape.index: 1}]
    quick_cpu: *small_enough
  large:
    about: Every second shape of version 1, settled under load, with watts from the energy counter.
    workload: matmul_chain
    shape: *wide_shapes
    cases:
      - {workload.pipeline: relu, shape.index: "range(1,8,2)"}
      - {workload.pipeline: affine_square, shape.index: "range(9,16,2)"}
      - {workload.pipeline: two_products, shape.index: "range(17,24,2)"}
      - {workload.pipeline: softmax, shape.index: "range(25,32,2)"}
      - {workload.pipeline: three_products, shape.index: "range(33,40,2)"}
    policy: sustained
    quick: *three_shapes
    quick_cpu: *small_enough
  small:
    about: Square products small enough to stay below the power limit, replayed as graphs.
    workload: gemm
    shape.size: [128, 256, 384, 512, 640, 768]
    policy: sustained
    timer: graph
    quick: {shape.size: [128, 256, 512, 640, 768]}
    quick_cpu: {timer: wall, shape.size: [256, 512]}

claims:
  - name: large_shapes_sit_at_limit
    says: At the gist's shapes, the settled draw is the power limit
    kind: ratio
    metric: power_w
    to_metric: power_limit_w
    where: {arm: large}
    min_share: 90%
    above: 0.9
    hardware: gpu
  - name: version_1_reads_low
    says: Version 1 reads far below the settled draw of the same shape
    kind: ratio
    metric: polled_power_w
    where: {shape.index: [1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31, 33, 35, 37, 39]}
    of: {arm: version_1}
    to_metric: power_w
    to: {arm: large}
    reduce: median
    min_share: 90%
    below: 0.75
    hardware: gpu
  - name: version_1_follows_mfu
    says: Version 1's watts follow MFU
    published: The gist's question
    kind: correlation
    metric: polled_power_w
    x: mfu
    where: {arm: version_1}
    above: 0.5
    hardware: gpu
  - name: version_2_follows_mfu
    says: Version 2's watts follow MFU
    published: The gist's question
    kind: correlation
    metric: polled_power_w
    x: mfu
    where: {arm: version_2}
    above: 0.5
    hardware: gpu
  - name: version_1_follows_length
    says: Version 1's watts follow the logarithm of the run's length
    kind: correlation
    metric: polled_power_w
    x: timed_s
    log_x: true
    where: {arm: version_1}
    above: 0.5
    hardware: gpu
  - name: version_2_follows_length
    says: Version 2's watts follow the logarithm of the run's length
    kind: correlation
    metric: polled_power_w
    x: timed_s
    log_x: true
    where: {arm: version_2}
    above: 0.5
    hardware: gpu
  - name: long_runs_agree
    says: Where version 2's calls last long enough to settle, it agrees with the energy counter
    kind: ratio
    metric: polled_power_w
    to_metric: power_w
    where: {arm: version_2}
    reduce: median
    min_points: 3
    near: 1
    within: 5%
    hardware: gpu
  - name: below_limit_follows_mfu
    says: Below the power limit, settled watts follow MFU
    kind: correlation
    metric: power_w
    x: mfu
    where: {arm: small}
    above: 0.5
    hardware: gpu

figures:
  - kind: scatter
    title: Watts against MFU, as the gist polls them and once the load has settled
    x: mfu
    y: [polled_power_w, power_w]
    color: arm
    where: {arm: [version_1, large, small]}
  - kind: scatter
    title: Polled watts against the length of the run
    x: timed_s
    y: polled_power_w
    color: arm
    marker: workload.pipeline
  - kind: scatter
    title: The gist's own plot, for version 1
    x: mfu
    y: polled_power_w
    color: bytes
    marker: workload.pipeline
    where: {arm: version_1}
  - kind: scatter
    title: The gist's own plot, for version 2
    x: mfu
    y: polled_power_w
    color: bytes
    marker: workload.pipeline
    where: {arm: version_2}
  - kind: timeline
    title: One shape, as version 1's sensor sees it and under sustained load
    where: {arm: [version_1, large], shape.index: 1}

labels:
  version_1: version 1
  version_2: version 2
  large: large products
  small: small products
  workload.pipeline=relu: ReLU
  workload.pipeline=affine_square: affine and square
  workload.pipeline=two_products: two products
  workload.pipeline=three_products: three products

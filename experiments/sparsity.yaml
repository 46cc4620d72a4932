question: Does 2:4 sparsity double the rate of a product?
source: >-
  PyTorch's tutorial on semi-structured sparsity. On an A100 in fp16, a linear layer of
  3072 × 10240 × 3072 takes 0.870 ms dense and 0.630 sparse.
answer:
  - With two of every four weights zero, the sparse product is {well_under_double} as fast.
  - Called eagerly in a long loop, it is {sustained_under_double} as fast.

sweep:
  workload: {name: custom, factory: gpuexp.study_steps.sparse.make}
  workload.args.sparse: [false, true]
  dtype: fp16
  shape: {m: 3072, n: 3072, k: 10240}
quick_cpu:
  workload.args.sparse: false
  dtype: fp32
  shape: {m: 64, n: 64, k: 64}

arms:
  burst: {about: The GPU's time for a few calls on a rested card., policy: burst}
  sustained:
    about: Eager calls back to back, so the power limit and the host's time for a call both count.
    policy: sustained
    quick_cpu: {policy: {settle_s: 0, window_s: 0.2}}

claims:
  - name: sparse_is_faster
    says: The sparse product is faster
    <<: &gain
      kind: ratio
      metric: time_s
      of: {workload.args.sparse: false}
      to: {workload.args.sparse: true}
      min_compute_capability: 8.0
      hardware: gpu
    where: {arm: burst}
    above: 1.05
  - name: well_under_double
    says: It gains well under the datasheet's 2
    published: 1.38
    <<: *gain
    where: {arm: burst}
    below: 1.7
  - name: sustained_under_double
    says: That is so under sustained load too
    <<: *gain
    where: {arm: sustained}
    below: 1.7

tables:
  - title: A linear layer, beside the source's A100. Only the stored weights' operations count
    rows: [arm, workload.args.sparse]
    values: [time_s, tflops, mfu]
    published: {burst: {false: 0.870ms, true: 0.630ms}}

figures:
  - {kind: bars, title: The time of a linear layer, y: time_s, color: arm}

labels:
  arm: Load
  workload.args.sparse: Weights
  workload.args.sparse=false: dense
  workload.args.sparse=true: "2:4"

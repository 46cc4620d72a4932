question: What do uncoalesced writes and bank conflicts cost a transpose?
source: >-
  Mark Harris's "An Efficient Matrix Transpose in CUDA C/C++", on a Tesla M2050 at 1024² with tiles
  of 32. Its figures are second-hand, and the kernels here are gpuexp's own.
answer:
  - Turning a tile in shared memory is {coalescing_gains} as fast as writing across the rows.
  - One column of padding makes that {padding_gains} as fast again.
  - The padded transpose has {padded_reaches_copy} the rate of a copy.

sweep:
  workload: {name: kernel, problem: experiments/kernels/transpose/problem.py}
  # The source's size fits in a modern L2 cache, and the larger one does not.
  workload.sizes.size: [1024, 8192]
  dtype: fp32
quick:
  workload.sizes.size: 8192
quick_cpu:
  workload: {candidate: reference}
  workload.sizes.size: 64
  policy.time_limit_s: 0.05

arms:
  naive: {workload.candidate: experiments/kernels/transpose/naive.cu}
  shared: {workload.candidate: experiments/kernels/transpose/tiled.cu, workload.args.PADDING: 0}
  padded: {workload.candidate: experiments/kernels/transpose/tiled.cu, workload.args.PADDING: 1}
  copy:
    about: The same bytes, without turning them.
    workload.candidate: experiments/kernels/transpose/copy.cu
    workload.sizes.transposes: false

claims:
  - {name: all_right, says: Every kernel gives the right result, kind: runs, hardware: gpu}
  - name: coalescing_gains
    says: Beyond the L2 cache, coalesced writes gain at least half
    published: 2.7
    <<: &gain
      {kind: ratio, metric: bandwidth_gb_s, where: {workload.sizes.size: 8192}, hardware: gpu}
    of: {arm: shared}
    to: {arm: naive}
    above: 1.5
  - name: padding_gains
    says: Removing the bank conflicts gains at least a fifth
    published: 1.9
    <<: *gain
    of: {arm: padded}
    to: {arm: shared}
    above: 1.2
  - name: padded_reaches_copy
    says: With padding, the transpose has about the rate of a copy
    published: 0.95
    <<: *gain
    of: {arm: padded}
    to: {arm: copy}
    above: 0.85
  - name: same_order_in_cache
    says: At the source's size, the order is the source's
    kind: order
    metric: bandwidth_gb_s
    where: {workload.sizes.size: 1024}
    through: [naive, shared, padded]
    direction: rises
    hardware: gpu
    full_only: true

tables:
  - title: One read and one write, beside the source's Tesla M2050
    rows: arm
    columns: workload.sizes.size
    values: bandwidth_gb_s
    published: {naive: {1024: 18.8}, shared: {1024: 51.3}, padded: {1024: 99.5}, copy: {1024: 105.2}}

figures:
  - {kind: bars, title: One read and one write, y: bandwidth_gb_s, color: arm}

labels:
  arm: Kernel
  shared: shared memory
  workload.sizes.size: Size
  workload.sizes.size=1024: 1024²
  workload.sizes.size=8192: 8192²

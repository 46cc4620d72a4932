question: Do the seven classic optimisations of a reduction still pay?
source: >-
  Mark Harris's "Optimizing Parallel Reduction in CUDA", on a G80 with 2²² integers and 128 threads
  a block. Its figures are second-hand, and the kernels here are gpuexp's own.
answer:
  - The seventh kernel is {ends_far_apart} as fast as the first.
  - Adding while loading gains {add_on_load_gains}, and many values a thread {many_each_gains}.
  - Beyond the L2 cache, the seventh kernel uses {last_fills_memory} of the memory's bandwidth.

sweep:
  workload: {name: kernel, problem: experiments/kernels/reduction/problem.py}
  # The source's 16 MiB fit in a modern L2 cache, and 256 MiB do not.
  workload.sizes.count: [4194304, 67108864]
quick:
  workload.sizes.count: 67108864
quick_cpu:
  workload: {candidate: reference}
  workload.sizes.count: 4096
  policy.time_limit_s: 0.05

arms:
  divergent: {workload.candidate: experiments/kernels/reduction/1_divergent.cu}
  strided: {workload.candidate: experiments/kernels/reduction/2_strided.cu}
  sequential: {workload.candidate: experiments/kernels/reduction/3_sequential.cu}
  add_on_load: {workload.candidate: experiments/kernels/reduction/4_add_on_load.cu}
  last_warp: {workload.candidate: experiments/kernels/reduction/5_last_warp.cu}
  unrolled: {workload.candidate: experiments/kernels/reduction/6_unrolled.cu}
  many_each: {workload.candidate: experiments/kernels/reduction/7_many_each.cu}

claims:
  - {name: all_right, says: Every kernel gives the exact sum, kind: runs, hardware: gpu}
  # The ends should carry over.
  - name: ends_far_apart
    says: The seventh kernel is several times as fast as the first
    published: 30
    <<: &gain
      kind: ratio
      metric: bandwidth_gb_s
      where: {workload.sizes.count: 67108864}
      above: 1.05
      hardware: gpu
    of: {arm: many_each}
    to: {arm: divergent}
    above: 3
  - name: last_fills_memory
    says: The seventh kernel is bound by the memory
    metric: mbu
    where: {arm: many_each, workload.sizes.count: 67108864}
    above: 70%
    hardware: gpu
  # Which rungs still gain 5% is the question, so any of these may fail.
  - {name: strided_gains, says: Ending divergence still gains, published: 2.33,
     <<: *gain, of: {arm: strided}, to: {arm: divergent}}
  - {name: sequential_gains, says: Ending bank conflicts still gains, published: 2.01,
     <<: *gain, of: {arm: sequential}, to: {arm: strided}}
  - {name: add_on_load_gains, says: Adding while loading still gains, published: 1.78,
     <<: *gain, of: {arm: add_on_load}, to: {arm: sequential}}
  - {name: last_warp_gains, says: Unrolling the last warp still gains, published: 1.8,
     <<: *gain, of: {arm: last_warp}, to: {arm: add_on_load}}
  - {name: unrolled_gains, says: Unrolling the rest still gains, published: 1.41,
     <<: *gain, of: {arm: unrolled}, to: {arm: last_warp}}
  - {name: many_each_gains, says: Many values a thread still gain, published: 1.42,
     <<: *gain, of: {arm: many_each}, to: {arm: unrolled}}

tables:
  - title: The rate of reading, beside the source's G80
    rows: arm
    columns: workload.sizes.count
    values: bandwidth_gb_s
    published:
      divergent: {4194304: 2.08}
      strided: {4194304: 4.85}
      sequential: {4194304: 9.74}
      add_on_load: {4194304: 17.4}
      last_warp: {4194304: 31.3}
      unrolled: {4194304: 44.0}
      many_each: {4194304: 62.7}

figures:
  - {kind: bars, title: The rate of reading, y: bandwidth_gb_s, color: workload.sizes.count}

labels:
  arm: Kernel
  add_on_load: add on load
  last_warp: last warp unrolled
  unrolled: all unrolled
  many_each: 16 a thread
  workload.sizes.count: Integers
  workload.sizes.count=4194304: 2²²
  workload.sizes.count=67108864: 2²⁶

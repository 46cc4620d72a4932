question: What does each step from a naive matrix product to cuBLAS gain?
source: >-
  The README of Simon Boehm's SGEMM_CUDA, on an RTX A6000 in fp32 at about 4096³. The kernels
  here are gpuexp's own, after the same ideas.
answer:
  - Coalesced loads alone make the product {coalescing_gains} as fast.
  - Tiles in registers make it {register_tiles_gain} as fast again as tiles in shared memory.
  - The last rung has {near_cublas} the speed of cuBLAS.

sweep:
  workload: {name: kernel, problem: experiments/kernels/sgemm/problem.py}
  workload.sizes.size: 4096
  dtype: fp32
quick:
  workload.sizes.size: 2048
quick_cpu:
  workload: {candidate: reference}
  workload.sizes.size: 64
  policy.time_limit_s: 0.05

arms:
  naive: {workload.candidate: experiments/kernels/sgemm/1_naive.cu}
  coalesced: {workload.candidate: experiments/kernels/sgemm/2_coalesced.cu}
  shared: {workload.candidate: experiments/kernels/sgemm/3_shared.cu}
  tiles_1d: {workload.candidate: experiments/kernels/sgemm/4_tiles_1d.cu}
  tiles_2d: {workload.candidate: experiments/kernels/sgemm/5_tiles_2d.cu}
  vectorized: {workload.candidate: experiments/kernels/sgemm/6_vectorized.cu}
  warp_tiles: {workload.candidate: experiments/kernels/sgemm/7_warp_tiles.cu}
  cublas: {about: The reference against itself., workload.candidate: reference}

claims:
  - {name: all_right, says: Every kernel gives the right product, kind: runs, hardware: gpu}
  - name: each_rung_gains
    says: No rung is slower than the one before
    kind: order
    metric: tflops
    through: [naive, coalesced, shared, tiles_1d, tiles_2d, vectorized, warp_tiles]
    direction: rises
    within: 2%
    hardware: gpu
    full_only: true
  - name: coalescing_gains
    says: Coalescing gains several times
    published: 6.4
    <<: &gain {kind: ratio, metric: tflops, hardware: gpu}
    of: {arm: coalesced}
    to: {arm: naive}
    above: 3
  - name: register_tiles_gain
    says: 2D tiles in registers gain several times over shared memory alone
    published: 5.4
    <<: *gain
    of: {arm: tiles_2d}
    to: {arm: shared}
    above: 2.5
  - name: near_cublas
    says: The last rung comes near cuBLAS
    published: 0.94
    <<: *gain
    of: {arm: warp_tiles}
    to: {arm: cublas}
    above: 0.75
    full_only: true

tables:
  - title: Each rung, beside the source's RTX A6000
    rows: arm
    values: [tflops, speedup]
    gains: true
    published:
      {naive: 0.309, coalesced: 1.987, shared: 2.980, tiles_1d: 8.475, tiles_2d: 15.97,
       vectorized: 18.24, warp_tiles: 21.78, cublas: 23.25}

figures:
  - {kind: bars, title: The rate of each rung, y: tflops}

labels:
  arm: Kernel
  shared: shared memory
  tiles_1d: 1D tiles
  tiles_2d: 2D tiles
  warp_tiles: warp tiles
  cublas: cuBLAS

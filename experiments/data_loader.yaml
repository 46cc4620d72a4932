question: When does the data loader starve the GPU?
source: >-
  The DataLoader benchmarks in Stas Bekman's "Machine Learning Engineering". With 0 to 4 workers a
  run takes 5.39, 3.90, 1.33, 0.84 and 0.88 s. On an A100 PCIe, pinned memory with a non-blocking
  copy takes 0.459 s against 0.646.
answer:
  - Without workers, a step takes {workers_gain} as long as with four.
  - Once the workers together outpace the GPU, a step takes {gpu_sets_the_pace}, and more gain nothing.
  - With large batches, pageable memory takes {pinning_gains} as long as pinned memory.

sweep:
  workload: {name: custom, factory: gpuexp.study_steps.loader.make}
  workload.args.compute_s: 0.02
  timer: wall
  # Workers deliver in bursts, so a sample spans many steps.
  policy: {name: sustained, settle_s: 1, window_s: 3, sample_s: 0.5}
quick_cpu:
  policy: {settle_s: 0.1, window_s: 0.3, sample_s: 0.1}

arms:
  workers:
    about: A batch takes 64 ms to load and 20 ms to compute, so four workers keep up.
    workload.args: {workers: [0, 1, 2, 3, 4, 6, 8], pinned: false, load_s: 0.004, side: 32}
    shape.batch: 16
    quick: {workload.args.workers: [0, 2, 4, 6, 8]}
    quick_cpu: {workload.args.workers: [0, 2, 4]}
  pinning:
    about: Batches of 64 images of 224², which is 39 MB, that take no time to load.
    workload.args: {workers: 4, pinned: [false, true], load_s: 0, side: 224}
    shape.batch: 64
    quick_cpu: {workload.args: {workers: 1, pinned: false, side: 32}}

claims:
  - name: falls_until_fed
    says: Each worker shortens the step, until they keep up
    kind: trend
    metric: time_s
    x: workload.args.workers
    where: {arm: workers, workload.args.workers: [0, 1, 2, 3, 4]}
    direction: falls
  - name: workers_gain
    says: Four workers hide the loading, which is three quarters of the step
    published: 6.1
    kind: ratio
    metric: time_s
    where: {arm: workers}
    of: {workload.args.workers: 0}
    to: {workload.args.workers: 4}
    above: 3
    hardware: gpu
  - name: then_level
    says: From there, more workers gain nothing
    kind: plateau
    metric: time_s
    where: &fed {arm: workers, workload.args.workers: [4, 6, 8]}
    within: 5%
    hardware: gpu
  - name: gpu_sets_the_pace
    says: A step that is fed takes little more than the GPU's 20 ms
    metric: time_s
    where: *fed
    below: 22ms
    hardware: gpu
  - name: pinning_gains
    says: Pinned memory with a non-blocking copy shortens the step
    published: 1.41
    kind: ratio
    metric: time_s
    where: {arm: pinning}
    of: {workload.args.pinned: false}
    to: {workload.args.pinned: true}
    above: 1.05
    hardware: gpu

tables:
  - {title: A step by the number of workers, where: {arm: workers}, rows: workload.args.workers,
     values: [time_s, items_per_s]}

figures:
  - {kind: lines, title: A step of 20 ms on the GPU, where: {arm: workers},
     x: workload.args.workers, x_title: Workers, y: time_s}
  - {kind: bars, title: Large batches, where: {arm: pinning}, y: time_s}

labels:
  workload.args.workers: Workers
  workload.args.pinned=false: pageable
  workload.args.pinned=true: pinned

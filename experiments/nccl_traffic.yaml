question: Where is NCCL's traffic in my profile?
source: >-
  NVIDIA's forum, "NCCL and D2D data moving across GPU devices". An all-reduce of 1,000,000 bytes of
  floats on two P100s shows no device-to-device or peer copy in nvprof, with any of four reductions.
answer:
  - >-
    Inside NCCL's own kernels. A traced all-reduce has {runs_as_a_kernel} NCCL kernel, and copies
    {no_copy_between_devices} within or between GPUs.
  - The profiler does list a real copy of an all-reduce's payload, at {a_real_copy_shows}.
  - >-
    The size stands in the collective's arguments, from which the trace gives back
    {bytes_are_recovered} the bytes sent. For someone else's program, run
    "gpuexp trace -- python train.py".

sweep:
  shape.bytes: 1000000
  policy: {name: fixed, warmup: 5, iterations: 20, sync: end}
  monitor: trace

arms:
  post:
    about: The post's all-reduce on two ranks. With one GPU they share it, which changes no count.
    workload: {name: collective, ranks: 2, share_gpu: true, reduction: [sum, product, max, min]}
    quick: {workload.reduction: sum}
  others:
    about: Collectives whose size is not simply that of one rank's input.
    workload: {name: collective, ranks: 2, share_gpu: true}
    workload.op: [all_gather, reduce_scatter, broadcast]
    quick: {workload.op: all_gather}
  control:
    about: A plain copy of the same bytes within the GPU, which a profiler does call a copy.
    workload: {name: copy, direction: d2d}

claims:
  - name: runs_as_a_kernel
    says: Each all-reduce is one NCCL kernel
    metric: trace_nccl_kernels
    where: {arm: post}
    near: 1
    within: 0
    hardware: gpu
  - name: no_copy_between_devices
    says: An all-reduce's trace holds no copy within or between GPUs
    published: None in nvprof
    metric: trace_device_copy_bytes
    where: {arm: post}
    below: 0
    hardware: gpu
  - name: a_real_copy_shows
    says: A plain copy of the payload does show as one
    metric: trace_device_copy_bytes
    where: {arm: control}
    near: 1000000
    within: 0
    hardware: gpu
  - name: bytes_are_recovered
    says: The bytes recovered from the trace equal the bytes sent
    kind: ratio
    metric: trace_collective_bytes
    to_metric: bytes
    where: {arm: [post, others]}
    near: 1
    within: 0

figures:
  - kind: bars
    title: Bytes per call that a profile lists as copies, and that it holds in collectives
    y: [trace_device_copy_bytes, trace_collective_bytes]

labels:
  post: all-reduce
  others: other collective
  control: a plain copy
  workload.reduction=sum: sum
  workload.reduction=product: product
  workload.reduction=max: max
  workload.reduction=min: min
  workload.op=all_gather: all-gather
  workload.op=reduce_scatter: reduce-scatter
  workload.op=broadcast: broadcast

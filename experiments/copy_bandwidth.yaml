question: How fast is a copy between the host and the GPU, and what decides it?
answer:
  - A large pinned copy runs at {pinned_fills_the_link} the PCIe link's rate.
  - Pinning the host's buffer makes a large copy {pinning_pays} as fast.
  - A copy of 4 KiB reaches {small_is_latency} the rate of a large one, since starting it takes the time.
  - Both directions at once move {both_ways_add_up} as much as one.
  - Memory on the remote node gives {remote_is_slower} the local rate.

sweep:
  workload: copy
  shape.bytes: 1GiB
  policy: {name: sustained, settle_s: 0.1, window_s: 0.5}
  monitor: neighbours
quick_cpu:
  shape.bytes: 4MiB
  policy: {settle_s: 0, window_s: 0.1}

arms:
  sizes:
    about: One way, from pinned and from pageable memory.
    workload: {direction: [h2d, d2h], pinned: [true, false]}
    shape.bytes: [4KiB, 64KiB, 1MiB, 16MiB, 256MiB, 1GiB]
    quick: {workload.direction: h2d, shape.bytes: [4KiB, 1MiB, 1GiB]}
    quick_cpu: {shape.bytes: [4KiB, 4MiB]}
  directions:
    about: Both ways at once, within the GPU, and to another GPU.
    workload.direction: [both, d2d, peer]
  numa:
    about: From the GPU's node, and from the farthest one.
    placement.numa: [local, remote]

claims:
  - name: pinned_fills_the_link
    says: A pinned copy of 1 GiB reaches three quarters of the link's rate
    kind: ratio
    metric: bandwidth_gb_s
    to_metric: link_peak_gb_s
    where: {arm: sizes, workload.pinned: true, shape.bytes: 1GiB}
    above: 0.75
    hardware: gpu
  - name: pinning_pays
    says: Pinning makes a large copy at least one and a half times as fast
    kind: ratio
    metric: bandwidth_gb_s
    where: {arm: sizes, shape.bytes: 1GiB}
    of: {workload.pinned: true}
    to: {workload.pinned: false}
    above: 1.5
    hardware: gpu
  - name: small_is_latency
    says: A pinned copy of 4 KiB reaches under a tenth of the rate of 1 GiB
    kind: ratio
    metric: bandwidth_gb_s
    where: {arm: sizes, workload.pinned: true}
    of: {shape.bytes: 4KiB}
    to: {shape.bytes: 1GiB}
    below: 0.1
    hardware: gpu
  - name: both_ways_add_up
    says: Both directions at once move at least one and a half times as much as one
    kind: ratio
    metric: bandwidth_gb_s
    where: {workload.pinned: true, shape.bytes: 1GiB}
    of: {arm: directions, workload.direction: both}
    to: {arm: sizes, workload.direction: h2d}
    above: 1.5
    hardware: gpu
  - name: device_outruns_link
    says: A copy within the GPU takes under a fifth of the time of one over the link
    kind: ratio
    metric: time_s
    where: {workload.pinned: true, shape.bytes: 1GiB}
    of: {arm: directions, workload.direction: d2d}
    to: {arm: sizes, workload.direction: h2d}
    below: 0.2
    hardware: gpu
  - name: remote_is_slower
    says: Memory on the remote node is slower by 3% or more
    kind: ratio
    metric: bandwidth_gb_s
    where: {arm: numa}
    of: {placement.numa: remote}
    to: {placement.numa: local}
    below: 0.97
    hardware: gpu

figures:
  - kind: lines
    title: Bandwidth by size, direction and pinning
    x: shape.bytes
    x_title: Size of the copy
    y: bandwidth_gb_s
    where: {arm: sizes}
  - kind: bars
    title: Copies of 1 GiB over the link
    y: bandwidth_gb_s
    where: {shape.bytes: 1GiB, workload.direction: [h2d, d2h, both, peer]}

labels:
  sizes: one way
  directions: ""
  numa: host to GPU, pinned
  shape.bytes=1GiB: ""
  workload.direction=h2d: host to GPU
  workload.direction=d2h: GPU to host
  workload.direction=both: both ways at once, pinned
  workload.direction=peer: GPU to GPU
  workload.pinned=true: pinned
  workload.pinned=false: pageable
  placement.numa=local: the GPU's node
  placement.numa=remote: the farthest node

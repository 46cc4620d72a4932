question: What does a dependent load cost a GPU?
source: >-
  gpu-latency, of RRZE-HPC's gpu-benches. On a GH200 at 1980 MHz a load takes 32 to 34 cycles from
  L1, 280 from the near half of L2, and 679 from memory. On an A100 80GB it takes 36, 211 and 571.
answer:
  - A load takes {hopper_l1} from L1, {hopper_l2} from L2 and {hopper_memory} from memory.
  - L2 takes {l2_over_l1} as long as L1, and memory {memory_over_l2} as long as L2.

sweep:
  workload: pointer_chase
  shape.bytes:
    [8KiB, 16KiB, 32KiB, 64KiB, 128KiB, 192KiB, 256KiB, 384KiB, 512KiB, 1MiB, 2MiB, 4MiB, 8MiB,
     16MiB, 24MiB, 32MiB, 40MiB, 48MiB, 64MiB, 128MiB, 256MiB, 512MiB, 1GiB]
  policy: {name: fixed, warmup: 1, iterations: 3}
  timer: event
  share_process: true
quick:
  shape.bytes: [8KiB, 16KiB, 32KiB, 512KiB, 1MiB, 2MiB, 4MiB, 32MiB, 256MiB, 512MiB, 1GiB]
quick_cpu:
  shape.bytes: [16KiB, 2MiB, 32MiB]
  workload.loads: 10007
  timer: wall

claims:
  # These should carry over.
  - name: l2_over_l1
    says: L2 takes about 6 to 9 times as long as L1
    published: 8.5 on a GH200, 5.9 on an A100
    kind: ratio
    metric: load_cycles
    of: &in_l2 {shape.bytes: 2MiB}
    to: &in_l1 {shape.bytes: 16KiB}
    above: 5.5
    below: 9.5
    hardware: gpu
  - name: memory_over_l2
    says: Memory takes about 2.5 times as long as L2
    published: 2.4 on a GH200, 2.7 on an A100
    kind: ratio
    metric: load_cycles
    of: &in_memory {shape.bytes: 512MiB}
    to: *in_l2
    near: 2.5
    within: 25%
    hardware: gpu
  - &plateau
    name: l1_is_flat
    says: The latency is level within L1
    kind: plateau
    metric: load_cycles
    where: {shape.bytes: [8KiB, 16KiB, 32KiB]}
    within: 10%
    hardware: gpu
  - <<: *plateau
    name: l2_is_flat
    says: The latency is level within L2
    where: {shape.bytes: [1MiB, 2MiB, 4MiB]}
  - <<: *plateau
    name: memory_is_flat
    says: The latency is level in memory
    where: {shape.bytes: [256MiB, 512MiB, 1GiB]}
  # These are about Hopper, whose chip the GH200 has.
  - name: hopper_l1_ends
    says: On Hopper, L1 ends near 216 KiB
    published: 216 KiB
    kind: step
    metric: load_cycles
    x: shape.bytes
    by: 2
    above: 128KiB
    below: 384KiB
    hardware: &hopper [H100, H200, GH200]
    full_only: true
  - &published
    name: hopper_l1
    says: On Hopper, L1 has the published latency
    published: 33
    metric: load_cycles
    where: *in_l1
    near: 33
    within: 15%
    hardware: *hopper
  - {<<: *published, name: hopper_l2, says: Hopper's L2 has the published latency, where: *in_l2, published: 280, near: 280}
  - {<<: *published, name: hopper_memory, says: Hopper's memory has the published latency, where: *in_memory, published: 679, near: 679}

tables:
  - title: Latency by level, beside the source's GH200
    where: {shape.bytes: [16KiB, 2MiB, 40MiB, 512MiB]}
    rows: shape.bytes
    values: [load_cycles, load_time_s]
    published: {16KiB: 32 to 34, 2MiB: 280, 40MiB: 470 to 525, 512MiB: 679}

figures:
  - {kind: lines, title: Latency by the size of the chain, x: shape.bytes, y: load_cycles}

labels:
  shape.bytes: Size of the chain

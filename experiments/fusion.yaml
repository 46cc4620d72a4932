question: Does fusion pay what the memory traffic predicts?
source: >-
  Triton's tutorial "Fused Softmax", where five operators move four times the bytes of one kernel.
  Horace He's "Making Deep Learning Go Brrrr From First Principles", where on an A100 a fused kernel
  multiplies 32 to 64 times for the price of once, and then runs near 9.75 TFLOP/s.
answer:
  - A fused softmax is {gain_follows_traffic} as fast as five operators, for a quarter of the traffic.
  - By {arithmetic_takes_over} repeats, a fused chain of multiplications takes over 1.5× as long as one.
  - A chain of 1,024 multiplications takes {then_linear} as long as one of 512.

sweep:
  workload: custom
  dtype: fp32
  policy: {name: burst, cache: cold, time_limit_s: 1}
  share_process: true
quick_cpu:
  policy: {cache: hot, time_limit_s: 0.1}

arms:
  softmax:
    about: The tutorial's 4,096 rows, with the cache flushed before each call.
    workload.factory: gpuexp.study_steps.fusion.softmax
    workload.args.kind: [separate, torch, fused]
    shape: {rows: 4096, columns: [256, 1024, 2048, 4096, 8192, 12672]}
    quick: {shape.columns: [1024, 8192, 12672]}
    quick_cpu: {workload.args.kind: [separate, torch], shape.rows: 16}
  multiply:
    about: A tensor of 256 MiB, multiplied again and again within one kernel.
    workload.factory: gpuexp.study_steps.fusion.multiply
    workload.args: {kind: fused, repeats: [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024]}
    shape.elements: 67108864
    quick: {workload.args.repeats: [1, 8, 32, 256, 512, 1024]}
    quick_cpu: {workload.args: {kind: separate, repeats: [1, 8, 32]}, shape.elements: 4096}

claims:
  # These should carry over.
  - name: gain_follows_traffic
    says: Once the data outgrows the L2 cache, fusing the softmax gains about four times
    published: 4
    kind: ratio
    metric: time_s
    where: {arm: softmax, shape.columns: [8192, 12672]}
    of: {workload.args.kind: separate}
    to: {workload.args.kind: fused}
    reduce: geomean
    near: 4
    within: 25%
    hardware: gpu
  - name: first_flat
    says: Up to 32 multiplications take the time of one
    kind: plateau
    metric: time_s
    where: {arm: multiply, workload.args.repeats: [1, 2, 4, 8, 16, 32]}
    within: 10%
    hardware: gpu
  - name: arithmetic_takes_over
    says: The time starts to grow between 32 and 512 repeats
    published: 32 to 64
    kind: step
    metric: time_s
    x: workload.args.repeats
    where: {arm: multiply}
    by: 1.5
    above: 32
    below: 512
    hardware: gpu
  - name: then_linear
    says: In a long chain, the time follows the repeats
    kind: ratio
    metric: time_s
    where: {arm: multiply}
    of: {workload.args.repeats: 1024}
    to: {workload.args.repeats: 512}
    near: 2
    within: 10%
    hardware: gpu
  # The peak counts a multiplication and an addition in each instruction.
  - name: half_the_peak
    says: Multiplications alone reach half the fp32 peak
    published: 50%
    metric: mfu
    where: &longest {arm: multiply, workload.args.repeats: 1024}
    above: 42%
    below: 55%
    hardware: gpu
  # This is about the source's card.
  - name: a100_rate
    says: On an A100, the chain ends at the source's rate
    published: 9.75
    metric: tflops
    where: *longest
    near: 9.75
    within: 10%
    hardware: A100

tables:
  - title: Softmax, counting one read and one write
    where: {arm: softmax}
    rows: shape.columns
    columns: workload.args.kind
    values: bandwidth_gb_s

figures:
  - kind: lines
    title: Softmax, counting one read and one write
    where: {arm: softmax}
    x: shape.columns
    y: bandwidth_gb_s
  - kind: lines
    title: A fused chain of multiplications
    where: {arm: multiply}
    x: workload.args.repeats
    x_title: Multiplications of each element
    y: [time_s, tflops]

labels:
  shape.columns: Columns
  workload.args.kind=separate: separate operators
  workload.args.kind=torch: torch.softmax
  workload.args.kind=fused: fused in Triton

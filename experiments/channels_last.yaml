question: Does keeping the channels last speed up convolutions?
source: >-
  PyTorch's tutorial "Channels Last Memory Format". On Volta, a step of ResNet-50 at batch 200 in
  fp16 took 0.259 s, and 0.198 s with the channels last.
answer:
  - Yes. At 16 bits, it makes a training step of ResNet-50 at least {faster_at_16_bits} as fast.

sweep:
  workload: {name: model, source: "hf:microsoft/resnet-50", task: train, optimizer: sgd}
  dtype: [fp16, bf16, tf32]
  workload.channels_last: [false, true]
  shape.batch: 200
  precision.cudnn_benchmark: true
  policy: sustained
quick:
  dtype: fp16
quick_cpu:
  dtype: fp32
  shape: {batch: 2, image: 32}
  policy: {settle_s: 0, window_s: 0.2}

claims:
  # This should carry over to any card with tensor cores.
  - &gain
    name: faster_at_16_bits
    says: At 16 bits, the step is faster with the channels last
    published: 1.31
    kind: ratio
    metric: items_per_s
    where: {dtype: [fp16, bf16]}
    of: {workload.channels_last: true}
    to: {workload.channels_last: false}
    above: 1.05
    min_compute_capability: 7.0
  - <<: *gain
    name: gains_as_published
    says: In fp16, keeping the channels last gains the source's 22% or more
    where: {dtype: fp16}
    above: 1.22

tables:
  - title: A training step, beside the source's Volta
    rows: dtype
    columns: workload.channels_last
    values: time_s
    published: {fp16: {false: 259ms, true: 198ms}}

figures:
  - {kind: bars, title: Images per second in training, y: items_per_s, color: workload.channels_last}

labels:
  dtype=fp16: fp16
  dtype=bf16: bf16
  dtype=tf32: TF32
  workload.channels_last=false: channels first
  workload.channels_last=true: channels last

question: Does batching save energy in decoding?
source: >-
  The ML.ENERGY benchmark. Llama-3.1-8B, served by vLLM on one H100, took 82.6 J a request at a
  largest batch of 64, and 53.9 J at 1,024. A request had about 482 tokens.
answer:
  - Yes. A token takes {batching_saves} the energy at batch 1 that it takes at 64.
  - From batch 256 to 1,024 a token's energy falls only to {then_flattens} what it was.
  - A user waits {latency_rises} as long for each token at the largest batch as at 1.

sweep:
  workload: {name: model, source: "hf:meta-llama/Llama-3.1-8B", task: decode, execution: graph}
  dtype: bf16
  # About the context halfway through a request.
  shape: {tokens: 320, batch: [1, 4, 16, 64, 128, 256, 512, 1024]}
  policy: sustained
  skip_after_oom: true
quick:
  shape.batch: [1, 16, 64]
quick_cpu:
  workload.execution: eager
  workload.config: {num_hidden_layers: 1, hidden_size: 64, intermediate_size: 128}
  shape.tokens: 16
  policy: {settle_s: 0, window_s: 0.2}

derived:
  - {name: request_j, title: Energy for 482 tokens, unit: J, multiply: [energy_per_token_j, 482]}

claims:
  # These should carry over.
  - &energy
    name: batching_saves
    says: Batch 1 takes over ten times the energy per token of batch 64
    kind: ratio
    metric: energy_per_token_j
    of: {shape.batch: 1}
    to: {shape.batch: 64}
    above: 10
    hardware: gpu
  - name: energy_falls
    says: Energy per token falls with the batch, and never turns back
    kind: trend
    metric: energy_per_token_j
    x: shape.batch
    direction: falls
    min_points: 3
    hardware: gpu
  - <<: *energy
    name: then_flattens
    says: Going from batch 256 to 1,024 saves under a quarter of a token's energy
    published: 0.92
    of: {shape.batch: 1024}
    to: {shape.batch: 256}
    above: 0.75
  - <<: *energy
    name: power_rises
    says: The card draws more at batch 64 than at 1
    metric: power_w
    of: {shape.batch: 64}
    to: {shape.batch: 1}
    above: 1.05
  - name: latency_rises
    says: A step takes longer as the batch grows
    kind: trend
    metric: time_s
    x: shape.batch
    direction: rises
    min_points: 3
    hardware: gpu
  # This is about the source's card. Its later software took 40% less, hence the tolerance.
  - name: h100_request
    says: On an H100 at batch 64, a request's tokens take about the source's energy
    published: 82.6 J
    metric: request_j
    where: {shape.batch: 64}
    near: 82.6 J
    within: 40%
    hardware: H100

tables:
  - title: Decoding alone, beside the source's whole requests
    rows: shape.batch
    values: [request_j, power_w, time_s, tokens_per_s]
    published: {64: 82.6, 128: 63.1, 256: 58.2, 512: 58.5, 1024: 53.9}

figures:
  - kind: lines
    title: Energy, power and latency by batch
    x: shape.batch
    x_title: Sequences in the batch
    y: [energy_per_token_j, power_w, time_s]

labels:
  shape.batch: Batch

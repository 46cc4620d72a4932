question: When is torch.compile worth its time?
source: >-
  Stas Bekman's "Machine Learning Engineering", on a B200 with torch 2.13 in bf16. A forward pass of
  Llama-3.2-1B on 512 tokens takes 8.1 ms eager, 3.4 compiled and 1.9 with graphs. One of
  Llama-3.1-8B on 8,192 tokens takes 152.4 ms eager and 155.6 compiled.
answer:
  - Where products are the bound, compiled code is {large_gains_little} as fast as eager code.
  - Where launches are the bound, it is {small_gains} as fast, and with graphs {graphs_gain}.
  - There it has paid for itself after {small_pays_soon} steps.

sweep:
  workload: {name: custom, factory: gpuexp.study_steps.compiling.make}
  dtype: bf16
  timer: wall
  policy: sustained
quick:
  workload.args.config.num_hidden_layers: 2
quick_cpu:
  workload.args.mode: eager
  workload.args.config: {num_hidden_layers: 1, hidden_size: 64, intermediate_size: 128, vocab_size: 512}
  shape.tokens: 16
  policy: {settle_s: 0, window_s: 0.2}
metrics: [compile_time_s, break_even_steps]

arms:
  small:
    about: Llama-3.2-1B on 512 tokens. The compiler's caches are off, so each point compiles anew.
    workload.args: {source: "hf:meta-llama/Llama-3.2-1B", mode: [eager, default, reduce-overhead]}
    shape.tokens: 512
  large:
    about: Llama-3.1-8B on 8,192 tokens.
    workload.args: {source: "hf:meta-llama/Llama-3.1-8B", mode: [eager, default]}
    shape.tokens: 8192

claims:
  - name: small_gains
    says: Where launches are the bound, compiling gains at least half
    published: 2.4
    <<: &gain {kind: ratio, metric: tokens_per_s, to: {workload.args.mode: eager}, hardware: gpu}
    where: {arm: small}
    of: {workload.args.mode: default}
    above: 1.5
    full_only: true
  - name: graphs_gain
    says: With CUDA graphs, it is at least twice as fast
    published: 4.2
    <<: *gain
    where: {arm: small}
    of: {workload.args.mode: reduce-overhead}
    above: 2
    full_only: true
  - name: large_gains_little
    says: Where products are the bound, compiling changes the rate by under a quarter
    published: 0.98
    <<: *gain
    where: {arm: large}
    of: {workload.args.mode: default}
    near: 1
    within: 25%
  - name: small_pays_soon
    says: The small model's compile has paid after 1,000 to 20,000 steps
    metric: break_even_steps
    where: {arm: small, workload.args.mode: default}
    above: 1000
    below: 20000
    hardware: gpu
    full_only: true

tables:
  - title: A forward pass, beside the source's B200
    rows: [arm, workload.args.mode]
    values: [time_s, compile_time_s, break_even_steps]
    published:
      small: {eager: 8.1ms, default: 3.4ms, reduce-overhead: 1.9ms}
      large: {eager: 152.4ms, default: 155.6ms}

figures:
  - {kind: bars, title: Tokens a second, y: tokens_per_s, color: arm}

labels:
  arm: Model
  small: 1B on 512 tokens
  large: 8B on 8,192 tokens
  workload.args.mode: Execution
  workload.args.mode=eager: eager
  workload.args.mode=default: compiled
  workload.args.mode=reduce-overhead: compiled with graphs

question: How much of eager decoding is the host?
source: >-
  PyTorch's blog, "Accelerating Generative AI with PyTorch II: GPT, Fast" (2023), and gpt-fast.
  Llama-2-7B at batch 1 went from 25.5 to 107.0 tokens/s, on an A100 80GB limited to 330 W.
answer:
  - In eager decoding the GPU works for only {eager_waits_for_host} the step's time.
  - A CUDA graph of the same kernels is {graph_gains} as fast, and a compiled one {compiling_gains}.
  - In compiled decoding the memory sets the pace, with {memory_is_the_bound} of its peak bandwidth in use.

sweep:
  workload: {name: model, source: "hf:meta-llama/Llama-2-7b-hf", task: decode}
  dtype: bf16
  shape: {batch: 1, tokens: 256}
  policy: sustained
quick:
  workload.config.num_hidden_layers: 4
quick_cpu:
  workload: {execution: eager}
  workload.config: {num_hidden_layers: 1, hidden_size: 64, intermediate_size: 128, vocab_size: 512}
  shape.tokens: 16
  policy: {settle_s: 0, window_s: 0.2}

arms:
  eager: {about: Each operator is launched from Python., workload.execution: eager}
  graph: {about: The same kernels as one CUDA graph., workload.execution: graph}
  compiled:
    about: The source's way. torch.compile fuses the kernels, and replays them as a graph.
    workload: {execution: compile, compile_mode: reduce-overhead}

claims:
  # These should carry over to a card with fast memory.
  - name: compiling_gains
    says: Compiled with graphs, decoding is at least twice as fast
    published: 4.2
    <<: &over_eager {kind: ratio, metric: tokens_per_s, to: {arm: eager}, hardware: gpu}
    of: {arm: compiled}
    above: 2
  - name: graph_gains
    says: A graph alone gives most of the gain over eager decoding
    <<: *over_eager
    of: {arm: graph}
    above: 1.7
  - name: eager_waits_for_host
    says: In eager decoding the GPU is idle for 40% of the time or more
    kind: ratio
    metric: device_time_s
    to_metric: time_s
    where: {arm: eager}
    below: 0.6
    hardware: gpu
  - name: memory_is_the_bound
    says: Compiled decoding uses most of the memory's bandwidth
    published: 72%
    metric: mbu
    where: {arm: compiled}
    above: 55%
    hardware: gpu
    full_only: true
  # These are about the source's card. The eager rate is mostly that of the host's CPU.
  - &on_a100
    name: a100_compiled
    says: On an A100 80GB, compiled decoding has the source's rate
    published: 107.0
    metric: tokens_per_s
    where: {arm: compiled}
    near: 107.0
    within: 15%
    hardware: A100 80GB
    full_only: true
  - <<: *on_a100
    name: a100_eager
    says: On an A100 80GB, eager decoding has the source's rate
    published: 25.5
    where: {arm: eager}
    near: 25.5
    within: 40%

tables:
  - title: Decoding at batch 1, beside the source's A100
    rows: arm
    values: [tokens_per_s, time_s, mbu]
    published: {eager: 25.5, compiled: 107.0}

figures:
  - {kind: bars, title: A token's time and the GPU's part of it, y: [time_s, device_time_s]}

labels:
  arm: Execution
  graph: as a graph

question: What does each optimisation add to a training step of GPT-2?
source: >-
  Andrej Karpathy's build-nanogpt, and the chapter titles of his video "Let's reproduce GPT-2
  (124M)". They go from 1000 ms to 90 ms, and do not name the card.
answer:
  - Together, the six changes make a step {gains_in_all} as fast.
  - TF32 alone gives {tf32_gains}.
  - Compiling gives {compile_gains}.
  - Flash attention gives {flash_gains}.

sweep:
  workload: {name: model, source: "hf:openai-community/gpt2", task: train}
  # As nanoGPT: no dropout, and GELU as one operator.
  workload.config:
    {attn_pdrop: 0, embd_pdrop: 0, resid_pdrop: 0, activation_function: gelu_pytorch_tanh}
  shape: {batch: 16, tokens: 1024}
  policy: {name: fixed, warmup: 3, iterations: 10, sync: each}
  timer: wall
quick:
  # Each rung that compiles takes half a minute.
  arm: [fp32, tf32, fused_adamw]
  workload.config.n_layer: 2
quick_cpu:
  arm: null
  workload: {execution: eager, config: {n_layer: 1, n_embd: 48}}
  shape: {batch: 1, tokens: 16}
  policy: {warmup: 1, iterations: 3}

ladder:
  fp32:
    about: Plain fp32, with attention as separate operators and torch's default AdamW.
    dtype: fp32
    workload: {attention: eager, optimizer: adamw_unfused}
  tf32: {about: Products on the tensor cores., dtype: tf32, quick_cpu: {dtype: fp32}}
  bf16: {about: Autocast to bf16., dtype: bf16, precision.allow_tf32: true}
  compile: {about: Under torch.compile., workload.execution: compile}
  flash: {about: Flash attention., workload.attention: flash}
  vocabulary: {about: "50,304 words in place of 50,257.", workload.config.vocab_size: 50304}
  fused_adamw: {about: The optimizer as one kernel., workload.optimizer: adamw}

claims:
  # These should carry over to any card with TF32.
  - &gain
    name: gains_in_all
    says: The last rung is several times as fast as the first
    published: 11.1
    kind: ratio
    metric: time_s
    of: {arm: fp32}
    to: {arm: fused_adamw}
    above: 4
    min_compute_capability: 8.0
  - name: no_rung_slows
    says: No rung makes the step slower
    kind: order
    metric: time_s
    through: [fp32, tf32, bf16, compile, flash, vocabulary, fused_adamw]
    direction: falls
    within: 2%
    min_compute_capability: 8.0
    full_only: true
  - {<<: *gain, name: tf32_gains, says: TF32 is a large gain, published: 3.0, to: {arm: tf32}, above: 1.5}
  - <<: *gain
    name: compile_gains
    says: Compiling is a large gain
    published: 2.31
    of: {arm: bf16}
    to: {arm: compile}
    above: 1.5
    full_only: true
  - <<: *gain
    name: flash_gains
    says: Flash attention is a clear gain, even over compiled attention
    published: 1.35
    of: {arm: compile}
    to: {arm: flash}
    above: 1.15
    full_only: true
  - <<: *gain
    name: last_two_add_little
    says: The vocabulary and the fused optimizer add little
    published: 1.07
    of: {arm: flash}
    above: null
    below: 1.15
    full_only: true
  - <<: *gain
    name: elevenfold
    says: The whole gain is about the source's
    above: null
    near: 11.1
    within: 25%
    full_only: true

tables:
  - title: The ladder
    rows: arm
    values: [time_s, tokens_per_s, mfu]
    gains: true
    published:
      {fp32: 1000ms, tf32: 333ms, bf16: 300ms, compile: 130ms, flash: 96ms, vocabulary: 93ms, fused_adamw: 90ms}

figures:
  - {kind: bars, title: A step's time as the changes add up, y: time_s}

labels:
  arm: Change
  tf32: + TF32
  bf16: + bf16
  compile: + torch.compile
  flash: + flash attention
  vocabulary: + 50,304 words
  fused_adamw: + fused AdamW (all changes)

question: What do decoding, LoRA and one rank of eight cost for Llama-3.1-8B?
sweep:
  workload: {name: model, source: "hf:meta-llama/Llama-3.1-8B"}
  dtype: bf16
  shape.tokens: 2048
arms:
  decode: {workload: {task: decode, execution: graph}, shape.batch: [1, 16, 64]}
  lora: {workload: {task: train, lora: 16}}
  one_rank:
    workload: {task: train, parallel: fsdp, ranks: 8, one_rank: true}
    shape.tokens: 4096

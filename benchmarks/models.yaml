# The points of models.py. The first four are two findings, each before and after its advice.
question: Where does the time of well-known models go?

sweep:
  workload: model
  dtype: bf16
  explain: operators

arms:
  gpt2: &gpt2
    workload.source: hf:openai-community/gpt2
    workload.task: train
    shape.batch: 24  # enough that the GPU does not wait for the host, whose speed varies
  gpt2_padded: {<<: *gpt2, workload.config.vocab_size: 50304}
  decode: &llama
    workload.source: hf:meta-llama/Meta-Llama-3-8B
    workload.task: decode
    workload.cache: static  # as plain_models.py has
  decode_graph: {<<: *llama, workload.execution: graph}
  prefill: {workload: {source: "hf:meta-llama/Meta-Llama-3-8B", task: prefill}, shape.tokens: 2048}
  bert: {workload.source: "hf:google-bert/bert-base-uncased", workload.task: train, shape.batch: 64}
  t5: {workload.source: "hf:google-t5/t5-base", shape.batch: 32, shape.tokens: 512}
  whisper: {workload.source: "hf:openai/whisper-small", shape.batch: 32}
  resnet:
    workload.source: torchvision:resnet50
    workload.task: [forward, train]
    workload.channels_last: true
    shape.batch: 256
  vit:
    workload.source: hf:google/vit-base-patch16-224
    workload.task: [forward, train]
    shape.batch: 128

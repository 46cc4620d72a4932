# The steps on which other_card.py checks estimate. No rate is fitted on them.
question: How long do real models take in 16 bits, and how much memory?

sweep:
  workload: model
  dtype: bf16
  explain: operators
  policy: {name: sustained, settle_s: 1, window_s: 1.5}

arms:
  gpt2_train: {workload: {source: "hf:openai-community/gpt2", task: train}, shape.batch: 8}
  bert_train: {workload: {source: "hf:google-bert/bert-base-uncased", task: train}, shape.batch: 32}
  llama_train:
    workload: {source: "hf:meta-llama/Llama-3.2-1B", task: train, config.num_hidden_layers: 4}
    shape: {batch: 1, tokens: 2048}
  llama_prefill:
    workload: {source: "hf:meta-llama/Llama-3.2-1B", task: prefill}
    shape: {batch: 8, tokens: 2048}
  llama_decode:
    workload: {source: "hf:meta-llama/Llama-3.2-1B", task: decode, execution: graph}
    shape: {batch: 32, tokens: 2048}
  resnet_train:
    workload: {source: "torchvision:resnet50", task: train, channels_last: true}
    shape.batch: 192
  resnet_forward: {workload.source: "torchvision:resnet50", shape.batch: 256, dtype: fp16}
  convnext_forward:
    workload: {source: "timm:convnext_base", channels_last: true}
    shape.batch: 128
  # No kernel or time of the steps below was looked at while the model was built.
  whisper_train: {workload: {source: "hf:openai/whisper-tiny", task: train}, shape.batch: 32}
  mistral_prefill:
    workload: {source: "hf:mistralai/Mistral-7B-v0.1", task: prefill}
    shape: {batch: 2, tokens: 4096}
  mixtral_prefill:
    workload: {source: "hf:mistralai/Mixtral-8x7B-v0.1", task: prefill, config.num_hidden_layers: 4}
    shape.tokens: 4096
  llama2_decode:
    workload: {source: "hf:meta-llama/Llama-2-7b-hf", task: decode, execution: graph}
    shape: {batch: 16, tokens: 2048}
  lora_train:
    workload: {source: "hf:meta-llama/Llama-3.1-8B", task: train, lora: 16}
    shape.tokens: 2048
  swin_train: {workload: {source: "timm:swin_base_patch4_window7_224", task: train}, shape.batch: 128}
  efficientnet_train:
    workload: {source: "torchvision:efficientnet_b4", task: train, channels_last: true}
    shape.batch: 64
  regnet_forward: {workload.source: "torchvision:regnet_y_8gf", shape.batch: 256}

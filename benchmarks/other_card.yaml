# The steps on which other_card.py checks estimate. No rate is fitted on them.
question: How long do real models take in 16 bits, and how much memory?

sweep:
  workload: model
  dtype: bf16
  explain: operators
  policy: {name: sustained, settle_s: 1, window_s: 1.5}

arms:
  # The operators of these were looked at while the formula was made.
  gpt2_train: {workload: {source: "hf:openai-community/gpt2", task: train}, shape.batch: 8}
  bert_train: {workload: {source: "hf:google-bert/bert-base-uncased", task: train}, shape.batch: 32}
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
  mistral_prefill:
    workload: {source: "hf:mistralai/Mistral-7B-v0.1", task: prefill}
    shape: {batch: 2, tokens: 4096}
  mixtral_prefill:
    workload: {source: "hf:mistralai/Mixtral-8x7B-v0.1", task: prefill, config.num_hidden_layers: 4}
    shape.tokens: 4096
  llama2_decode:
    workload: {source: "hf:meta-llama/Llama-2-7b-hf", task: decode, execution: graph}
    shape: {batch: 16, tokens: 2048}
  swin_train: {workload: {source: "timm:swin_base_patch4_window7_224", task: train}, shape.batch: 128}
  # No time of these has been looked at. Choose others if the formula changes because of one.
  blind_llama_train:
    workload: {source: "hf:meta-llama/Llama-3.2-1B", task: train}
    shape: {batch: 4, tokens: 2048}
  blind_bert_train:
    workload: {source: "hf:google-bert/bert-large-uncased", task: train}
    shape: {batch: 128, tokens: 128}
    dtype: fp16
  blind_deit_train:
    workload: {source: "timm:deit3_base_patch16_224", task: train}
    shape.batch: 256
    dtype: fp16
  blind_vgg_train: {workload: {source: "torchvision:vgg16_bn", task: train}, shape.batch: 128, dtype: fp16}
  blind_mobilenet_train:
    workload: {source: "torchvision:mobilenet_v2", task: train, channels_last: true}
    shape.batch: 384
  blind_llama8b_prefill:
    workload: {source: "hf:meta-llama/Llama-3.1-8B", task: prefill}
    shape: {batch: 1, tokens: 8192}
    dtype: fp16
  blind_gpt2_prefill:
    workload: {source: "hf:openai-community/gpt2-medium", task: prefill}
    shape: {batch: 32, tokens: 1024}
  blind_llama8b_decode:
    workload: {source: "hf:meta-llama/Llama-3.1-8B", task: decode, execution: graph}
    shape: {batch: 96, tokens: 1024}
  blind_gpt2_decode:
    workload: {source: "hf:openai-community/gpt2-large", task: decode, execution: graph}
    shape: {batch: 64, tokens: 512}
    dtype: fp16
  blind_densenet_forward: {workload.source: "torchvision:densenet121", shape.batch: 256}
  blind_regnet_forward:
    workload: {source: "torchvision:regnet_y_8gf", channels_last: true}
    shape.batch: 256
    dtype: fp16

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
  llama_1b_train:
    workload: {source: "hf:meta-llama/Llama-3.2-1B", task: train}
    shape: {batch: 4, tokens: 2048}
  mobilenet_train:
    workload: {source: "torchvision:mobilenet_v2", task: train, channels_last: true}
    shape.batch: 384
  gpt2_prefill:
    workload: {source: "hf:openai-community/gpt2-medium", task: prefill}
    shape: {batch: 32, tokens: 1024}
  llama8b_decode:
    workload: {source: "hf:meta-llama/Llama-3.1-8B", task: decode, execution: graph}
    shape: {batch: 96, tokens: 1024}
  densenet_forward: {workload.source: "torchvision:densenet121", shape.batch: 256}
  # These were chosen after the formula was fixed. Only blind_efficientnet_train and
  # blind_inception_forward have changed it since. If more do, choose others.
  blind_gpt2_train:
    workload: {source: "hf:openai-community/gpt2-large", task: train}
    shape: {batch: 8, tokens: 1024}
    dtype: fp16
  blind_resnext_train:
    workload: {source: "torchvision:resnext101_32x8d", task: train, channels_last: true}
    shape.batch: 128
  blind_llama2_prefill:
    workload: {source: "hf:meta-llama/Llama-2-7b-hf", task: prefill}
    shape: {batch: 4, tokens: 2048}
    dtype: fp16
  blind_mistral_decode:
    workload: {source: "hf:mistralai/Mistral-7B-v0.1", task: decode, execution: graph}
    shape: {batch: 32, tokens: 2048}
  blind_whisper_train:
    workload: {source: "hf:openai/whisper-small", task: train}
    shape.batch: 24
  blind_efficientnet_train:
    workload: {source: "timm:efficientnet_b0", task: train, channels_last: true}
    shape.batch: 384
    dtype: fp16
  blind_gpt2_prefill:
    workload: {source: "hf:openai-community/gpt2-xl", task: prefill}
    shape: {batch: 16, tokens: 1024}
  blind_llama_decode:
    workload: {source: "hf:meta-llama/Llama-3.2-1B", task: decode, execution: graph}
    shape: {batch: 256, tokens: 1024}
    dtype: fp16
  blind_t5_train:
    workload: {source: "hf:google-t5/t5-small", task: train}
    shape: {batch: 64, tokens: 512}
  blind_inception_forward:
    workload: {source: "timm:inception_v4", task: forward}
    shape.batch: 256
    dtype: fp16
  blind_long_prefill:
    workload: {source: "hf:meta-llama/Llama-3.2-1B", task: prefill}
    shape: {batch: 1, tokens: 32768}
  blind_gpt2_decode:
    workload: {source: "hf:openai-community/gpt2-medium", task: decode, execution: graph}
    shape: {batch: 128, tokens: 1024}
  blind_dinov2_train:
    workload: {source: "timm:vit_base_patch14_dinov2", task: train}
    shape.batch: 32
  blind_wide_resnet_train:
    workload: {source: "torchvision:wide_resnet50_2", task: train}
    shape.batch: 192
    dtype: fp16
  blind_bert_forward:
    workload: {source: "hf:google-bert/bert-large-uncased", task: forward}
    shape: {batch: 64, tokens: 512}
    dtype: fp16
  blind_llama3_decode:
    workload: {source: "hf:meta-llama/Meta-Llama-3-8B", task: decode, execution: graph}
    shape: {batch: 4, tokens: 8192}

"""Trains a small Llama with transformers' Trainer. The host bounds its steps."""

import tempfile

import torch
import transformers

LAYERS, WIDTH, HEADS, VOCABULARY, LENGTH, BATCH = 8, 512, 8, 8192, 256, 8


class Progress(transformers.TrainerCallback):
    def on_log(self, args, state, control, logs=None, **_):
        print(f"step {state.global_step} loss {logs.get('loss')}")


config = transformers.LlamaConfig(
    vocab_size=VOCABULARY,
    hidden_size=WIDTH,
    intermediate_size=4 * WIDTH,
    num_hidden_layers=LAYERS,
    num_attention_heads=HEADS,
)
arguments = transformers.TrainingArguments(
    tempfile.gettempdir(),
    per_device_train_batch_size=BATCH,
    max_steps=10**6,
    logging_steps=10,
    bf16=torch.cuda.is_available(),
    save_strategy="no",
    disable_tqdm=True,
    report_to="none",
)
rows = [{"input_ids": ids, "labels": ids} for ids in torch.randint(VOCABULARY, (8192, LENGTH))]
model = transformers.LlamaForCausalLM(config)
transformers.Trainer(model, arguments, train_dataset=rows, callbacks=[Progress()]).train()

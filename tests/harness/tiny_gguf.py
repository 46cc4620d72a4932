"""Writes a Llama of random weights for llama.cpp, and its tokenizer, into the current folder.

It runs in the environment of guidellm, which has gguf and transformers.
"""

import gguf
import numpy
import tokenizers
import transformers

WIDTH = 64
pieces = [*sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), "ab", "</s>"]
bpe = tokenizers.Tokenizer(
    tokenizers.models.BPE({p: i for i, p in enumerate(pieces)}, [("a", "b")])
)
bpe.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel()
bpe.decoder = tokenizers.decoders.ByteLevel()
transformers.PreTrainedTokenizerFast(tokenizer_object=bpe).save_pretrained("tokenizer")

file = gguf.GGUFWriter("model.gguf", "llama")
file.add_context_length(1024)
file.add_embedding_length(WIDTH)
file.add_feed_forward_length(WIDTH)
file.add_block_count(1)
file.add_head_count(1)
file.add_layer_norm_rms_eps(1e-5)
file.add_tokenizer_model("gpt2")
file.add_tokenizer_pre("gpt-2")
file.add_token_list(pieces)
file.add_token_merges(["a b"])
file.add_eos_token_id(len(pieces) - 1)
random = numpy.random.default_rng(0)
embedding = random.standard_normal((len(pieces), WIDTH), "float32")
# Only letters get a large logit, since the server holds back bytes that are not yet UTF-8.
is_letter = numpy.array([[piece.isascii() and piece.isalpha()] for piece in pieces])
file.add_tensor("token_embd.weight", embedding)
file.add_tensor("output.weight", 10 * embedding * is_letter)
for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
    file.add_tensor(f"{name}.weight", numpy.ones(WIDTH, "float32"))
for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
    file.add_tensor(f"blk.0.{name}.weight", random.standard_normal((WIDTH, WIDTH), "float32") / 8)
file.write_header_to_file()
file.write_kv_data_to_file()
file.write_tensors_to_file()

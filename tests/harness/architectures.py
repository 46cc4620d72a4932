"""Tiny configs of current architectures, and their FLOPs in closed form."""

import json
import math

import torch
import transformers
from torch import nn

WIDTH, HEADS, HEAD, WINDOW, WORDS, EXPERTS, CHOSEN = 64, 4, 16, 8, 256, 4, 2
TEXT = {
    **{"vocab_size": WORDS, "hidden_size": WIDTH, "intermediate_size": 128},
    **{"num_hidden_layers": 2, "num_attention_heads": HEADS, "num_key_value_heads": 2},
    **{"head_dim": HEAD, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2},
}
WINDOWED = {"sliding_window": WINDOW, "layer_types": ["sliding_attention", "full_attention"]}
MIXTURE = {"num_local_experts": EXPERTS, "num_experts_per_tok": CHOSEN}
FINE_MIXTURE = {"num_experts": EXPERTS, "num_experts_per_tok": CHOSEN, "moe_intermediate_size": 32}
LATENT = {
    **{"q_lora_rank": 32, "kv_lora_rank": 32, "qk_nope_head_dim": 8, "qk_rope_head_dim": 8},
    **{"v_head_dim": HEAD, "head_dim": 8, "num_key_value_heads": HEADS, "n_group": 1},
    **{"topk_group": 1, "first_k_dense_replace": 1, "n_routed_experts": EXPERTS},
    **{"num_experts_per_tok": CHOSEN, "moe_intermediate_size": 32},
}
MAMBA_2 = {"mamba_n_heads": 8, "mamba_d_head": 16, "mamba_d_state": 8, "mamba_chunk_size": 16}
DELTA = {
    **{"linear_key_head_dim": 8, "linear_value_head_dim": 8},
    **{"linear_num_key_heads": 2, "linear_num_value_heads": 4},
    "layer_types": ["linear_attention", "full_attention"],
}
OLDER = {"vocab_size": WORDS, "n_layer": 2, "n_head": HEADS, "bos_token_id": 1, "eos_token_id": 2}
VISION = {
    **{"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2},
    **{"num_attention_heads": 2, "image_size": 28, "patch_size": 7},
}
QWEN_VISION = {"depth": 2, "num_heads": 2, "patch_size": 7, "image_size": 28}
QWEN_TEXT = TEXT | {
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]}
}
QWEN_TOKENS = {"image_token_id": 255, "video_token_id": 254, "vision_start_token_id": 253}

ARCHITECTURES = {
    # Dense.
    **dict.fromkeys(["llama", "qwen2", "qwen3", "phi3", "olmo2", "granite", "smollm3"], TEXT),
    "gpt2": OLDER | {"n_embd": WIDTH},
    "gptj": OLDER | {"n_embd": WIDTH, "rotary_dim": 8},
    "bloom": OLDER | {"hidden_size": WIDTH},
    # Windowed.
    "mistral": TEXT | {"sliding_window": WINDOW},
    **dict.fromkeys(["gemma2", "gemma3_text"], TEXT | WINDOWED),
    # Mixtures of experts.
    "mixtral": TEXT | MIXTURE,
    "qwen3_moe": TEXT | FINE_MIXTURE,
    "gpt_oss": TEXT | MIXTURE | WINDOWED,
    "llama4_text": TEXT | MIXTURE | {"intermediate_size_mlp": 128, "attention_chunk_size": WINDOW},
    # Latent attention.
    **dict.fromkeys(["deepseek_v2", "deepseek_v3"], TEXT | LATENT),
    # State-space.
    **dict.fromkeys(["mamba", "falcon_mamba"], TEXT | {"state_size": 8, "time_step_rank": 4}),
    "mamba2": TEXT | {"state_size": 8, "num_heads": 8, "n_groups": 1, "chunk_size": 16},
    # Hybrids.
    "bamba": TEXT | MAMBA_2 | {"attn_layer_indices": [1]},
    "falcon_h1": TEXT | MAMBA_2 | {"mamba_d_ssm": 128},
    "jamba": TEXT
    | FINE_MIXTURE
    | {"attn_layer_period": 2, "attn_layer_offset": 1, "use_mamba_kernels": False},
    "qwen3_next": TEXT | FINE_MIXTURE | DELTA | {"shared_expert_intermediate_size": 32},
    "lfm2": TEXT | {"layer_types": ["conv", "full_attention"]},
    # Vision and language.
    "llava": {
        "text_config": TEXT | {"model_type": "llama"},
        "vision_config": VISION | {"model_type": "clip_vision_model"},
        **{"image_token_index": 255, "vision_feature_layer": -1},
    },
    "gemma3": {
        "text_config": TEXT | WINDOWED,
        "vision_config": VISION | {"vision_use_head": False},
        **{"mm_tokens_per_image": 4, "image_token_index": 255},
        **{"boi_token_index": 253, "eoi_token_index": 254},
    },
    "qwen2_vl": {
        "text_config": QWEN_TEXT,
        "vision_config": QWEN_VISION | {"embed_dim": 32, "hidden_size": WIDTH},
        **QWEN_TOKENS,
    },
}
WITH_VISION = [name for name, settings in ARCHITECTURES.items() if "vision_config" in settings]


def saved(name, folder, **changes):
    """Returns its workload.source."""
    (folder / name).mkdir(exist_ok=True)
    settings = {"model_type": name, **ARCHITECTURES[name], **changes}
    (folder / name / "config.json").write_text(json.dumps(settings))
    return f"hf:{folder / name}"


def built(name, device="meta"):
    config = transformers.AutoConfig.for_model(name, **json.loads(json.dumps(ARCHITECTURES[name])))
    kind = "ImageTextToText" if name in WITH_VISION else "CausalLM"
    with torch.device(device):
        return getattr(transformers, f"AutoModelFor{kind}").from_config(config).eval()


def text_flops(name, positions, scored, prompt=math.inf):
    """For one sequence's tokens at these positions, of which `scored` get logits.

    Those from `prompt` on are decoded one by one.
    """
    model, weights = built(name), 0
    for module in set(model.get_decoder().modules()) - {model.get_output_embeddings()}:
        for own_name, weight in module.named_parameters(recurse=False):
            is_matrix = weight.ndim > 1 and "bias" not in own_name and own_name != "A_log"
            if is_matrix and not isinstance(module, nn.Embedding):
                share = CHOSEN / EXPERTS if "Experts" in type(module).__name__ else 1
                weights += weight.numel() * share
    pairs = sum(_seen(kind, at) for kind in _attention_layers(name, model) for at in positions)
    flops = 2 * weights * len(positions) + 2 * WIDTH * WORDS * scored + 4 * HEADS * HEAD * pairs
    if "deepseek" in name:  # a decoded token attends to the latents, and not to a head's keys
        widths = 2 * LATENT["kv_lora_rank"] + LATENT["qk_rope_head_dim"] - 2 * HEAD
        flops += sum(2 * 2 * HEADS * widths * (at + 1) for at in positions if at >= prompt)
    return flops


def image_flops(name):
    """Of one image of 16 patches, in a tower of two layers that is 32 wide."""
    patches, inner = 16, 128 if name == "qwen2_vl" else 64
    tokens = patches + (name == "llava")  # its class token
    embedding = patches * 3 * 7 * 7 * 32 * (2 if name == "qwen2_vl" else 1)
    tower = 2 * (tokens * (4 * 32 * 32 + 2 * 32 * inner) + 2 * tokens**2 * 32)
    projector = {
        "llava": patches * (32 * WIDTH + WIDTH * WIDTH),
        "gemma3": 4 * 32 * WIDTH,
        "qwen2_vl": 4 * (128 * 128 + 128 * WIDTH),
    }
    return 2 * (embedding + tower + projector[name])


def _attention_layers(name, model):
    if "mamba" in name:
        return []
    if name in ("bamba", "jamba", "qwen3_next", "lfm2"):
        return ["full_attention"]
    config = model.config.get_text_config()
    usual = ["sliding_attention" if name == "mistral" else "full_attention"] * 2
    return getattr(config, "layer_types", None) or usual


def _seen(kind, position):
    if kind == "chunked_attention":
        return position % WINDOW + 1
    return min(position + 1, WINDOW) if kind == "sliding_attention" else position + 1

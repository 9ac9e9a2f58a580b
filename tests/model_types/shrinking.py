"""Makes a tiny model of a type from its default config, and inputs for it."""

import inspect

import torch
import transformers

VOCABULARY, LAYERS, MOST_PARAMETERS = 128, 2, 20_000_000
SIZES = {
    32: """hidden_size d_model n_embd dim embed_dim emb_dim embedding_size embedding_dim hidden_dim word_embed_proj_dim
        projection_dim d_embed attention_hidden_size lru_width moe_intermediate_size shared_expert_intermediate_size
        shared_intermediate_size moe_shared_expert_intermediate_size kv_lora_rank q_lora_rank""",
    64: """intermediate_size ffn_dim d_ff n_inner d_inner dff encoder_ffn_dim decoder_ffn_dim ffn_hidden_size dim_ff
        intermediate_size_mlp mamba_d_ssm""",
    2: """num_attention_heads n_head n_heads num_heads encoder_attention_heads decoder_attention_heads attention_heads
        num_key_value_heads num_kv_heads num_experts_per_tok moe_topk moe_k
        linear_num_key_heads linear_num_value_heads""",
    16: """head_dim d_kv d_head kv_channels v_head_dim linear_key_head_dim linear_value_head_dim mamba_d_head
        global_head_dim""",
    8: """qk_rope_head_dim qk_nope_head_dim rotary_dim sliding_window attention_window_size state_size mamba_d_state
        chunk_size mamba_chunk_size ssm_state_size hidden_size_per_layer_input""",
    4: "num_experts num_local_experts n_routed_experts moe_num_experts mamba_n_heads",
    1: "n_group topk_group n_groups mamba_n_groups first_k_dense_replace",
    VOCABULARY: "vocab_size vocab_size_per_layer_input",
    0: "num_kv_shared_layers",
}
DEPTHS = [
    "num_hidden_layers",
    "n_layer",
    "n_layers",
    "num_layers",
    "encoder_layers",
    "decoder_layers",
    "num_decoder_layers",
]


def kinds_first(per_layer):
    """Two layers, of different kinds if the model has them."""
    distinct = [kind for at, kind in enumerate(per_layer) if kind not in per_layer[:at]]
    return (distinct * LAYERS)[:LAYERS]


def shrunk(config):
    fields, changes = config.to_dict(), {}
    depth = next((fields[name] for name in DEPTHS if type(fields.get(name)) is int), None)
    small = {name: size for size, names in SIZES.items() for name in names.split()} | dict.fromkeys(DEPTHS, LAYERS)
    for name, value in fields.items():
        if isinstance(inner := getattr(config, name, None), transformers.PreTrainedConfig):
            changes[name] = shrunk(inner).to_dict()
        elif name in small and type(value) is int and value > 0:
            changes[name] = min(value, small[name])
        elif name.endswith(("token_id", "token_index")) and isinstance(value, int | list):
            changes[name] = 0 if name == "pad_token_id" else VOCABULARY - 1 - len(changes) % 16
        elif isinstance(value, list) and len(value) == depth:
            changes[name] = kinds_first(value)
        elif "drop" in name and isinstance(value, float):
            changes[name] = 0.0
    accepted = inspect.signature(type(config).__init__).parameters
    return type(config)(**{name: value for name, value in changes.items() if name in accepted})


def tiny_model(model_type, is_causal):
    config = shrunk(transformers.AutoConfig.for_model(model_type))
    if is_causal and hasattr(config, "is_decoder"):
        config.is_decoder = True
    build = (transformers.AutoModelForCausalLM if is_causal else transformers.AutoModel).from_config
    with torch.device("meta"):
        if sum(weight.numel() for weight in build(config).parameters()) > MOST_PARAMETERS:
            raise ValueError("it does not shrink")
    torch.manual_seed(0)
    model = build(config).float().eval()
    # A router of zeros gives all experts the same score, and PyTorch leaves open which of them `topk` takes.
    for name, weight in model.named_parameters():
        if "router" in name and weight.dim() > 1 and not weight.any():
            torch.nn.init.normal_(weight, std=0.02)
    return model


def inputs_of(model, length):
    config, generator = model.config, torch.Generator().manual_seed(length)
    accepted = inspect.signature(model.forward).parameters

    def ids():
        return torch.randint(3, VOCABULARY - 20, (2, length), generator=generator)

    vision = getattr(config, "vision_config", config)
    side = getattr(vision, "image_size", 64)
    side = (side, side) if isinstance(side, int) else side
    shapes = {
        "pixel_values": (2, getattr(vision, "num_channels", 3), *side),
        "input_values": (2, 400 * length),
        "input_features": (2, getattr(config, "num_mel_bins", 80), 2 * getattr(config, "max_source_positions", 50)),
    }
    main = model.main_input_name
    inputs = {main: ids() if main == "input_ids" else torch.randn(shapes[main], generator=generator)}
    if vision is not config and not model.can_generate() and "logit_scale" in dict(model.named_parameters()):
        inputs |= {"input_ids": ids(), "pixel_values": torch.randn(shapes["pixel_values"], generator=generator)}
    if config.is_encoder_decoder and "decoder_input_ids" in accepted:
        inputs["decoder_input_ids"] = ids()
    return inputs

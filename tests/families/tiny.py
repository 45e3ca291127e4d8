"""A tiny random checkpoint of any family in transformers' tables."""

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers.models.auto import modeling_auto

from tests.support import questions

HEADS = {
    "classification": ("AutoModelForSequenceClassification", "SEQUENCE_CLASSIFICATION"),
    "span": ("AutoModelForQuestionAnswering", "QUESTION_ANSWERING"),
    "choice": ("AutoModelForMultipleChoice", "MULTIPLE_CHOICE"),
    "tagging": ("AutoModelForTokenClassification", "TOKEN_CLASSIFICATION"),
}
PAIRS = sorted(
    (family, kind)
    for kind, (_, table) in HEADS.items()
    for family in getattr(modeling_auto, f"MODEL_FOR_{table}_MAPPING_NAMES")
)
SPECIALS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
SIZES = {
    48: "hidden_size d_model n_embd dim emb_dim embedding_size pooler_hidden_size true_hidden_size "
    "intra_bottleneck_size word_embed_proj_dim input_embedding_size output_embedding_size hidden_size_per_layer_input",
    64: "intermediate_size d_ff d_inner hidden_dim ffn_dim n_inner encoder_ffn_dim decoder_ffn_dim dff ffn_hidden_size "
    "feed_forward_size moe_intermediate_size shared_expert_intermediate_size dense_intermediate_size",
    2: "num_hidden_layers n_layer n_layers num_layers encoder_layers decoder_layers num_decoder_layers "
    "num_attention_heads n_head n_heads num_heads encoder_attention_heads decoder_attention_heads num_key_value_heads "
    "num_experts_per_tok linear_num_key_heads linear_num_value_heads",
    24: "head_dim d_kv d_head kv_channels v_head_dim qk_head_dim attention_head_size linear_key_head_dim "
    "linear_value_head_dim",
    12: "qk_rope_head_dim qk_nope_head_dim",
    16: "kv_lora_rank q_lora_rank rotary_dim",
    8: "sliding_window local_attention",
    4: "num_experts num_local_experts n_routed_experts",
    1: "n_group topk_group first_k_dense_replace",
}
VALUES = {name: size for size, names in SIZES.items() for name in names.split()}
VALUES |= {"pad_token_id": 1, "pad_index": 1, "bos_token_id": 0, "eos_token_id": 2, "sep_token_id": 2}
VALUES |= {"cls_token_id": 0, "decoder_start_token_id": 2, "vocab_size": 128, "initializer_range": 0.1}
UNSET = ("_token_id", "head_dim", "num_key_value_heads", "num_experts_per_tok", "vocab_size")
"""The ends of the names that are set even where their default is None."""
SPECIAL_CASES = {
    **{family: {"head_dim": 12} for family in ("axk1", "deepseek_v2", "deepseek_v3")},
    **{family: {"use_cache": False} for family in ("jamba", "zamba", "zamba2")},
    "reformer": {"axial_pos_embds": False, "attn_layers": ["local", "local"]},
    "big_bird": {"block_size": 4},
    "funnel": {"block_sizes": [1, 1], "block_repeats": [1, 1]},
    "gpt_neo": {
        "attention_types": [[["global", "local"], 1]],
        "attention_layers": ["global", "local"],
        "window_size": 8,
    },
    "layoutlmv3": {"coordinate_size": 8, "shape_size": 8},
    "longformer": {"attention_window": 8},
    "led": {"attention_window": 8},
    "luke": {"entity_vocab_size": 8},
    **{family: {"decoder_start_token_id": 1} for family in ("t5", "mt5", "umt5")},
    "xmod": {"default_language": "en_XX"},
}


def tokenizer_for(family):
    text = " ".join(f"{question} {context}" for question, context, *_ in questions(12))
    words = dict.fromkeys(
        [*SPECIALS, "a", "b", *(word for word, _ in pre_tokenizers.Whitespace().pre_tokenize_str(text))]
    )
    core = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    single, pair = "<s> $A </s>", "<s> $A </s> </s> $B </s>"
    if family == "xlnet":
        single, pair = "$A </s> <s>", "$A </s> $B </s> <s>"
    core.post_processor = processors.TemplateProcessing(single, pair, [("<s>", 0), ("</s>", 2)])
    roles = ("bos_token", "pad_token", "eos_token", "unk_token", "mask_token")
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, **dict(zip(roles, SPECIALS, strict=True)))


def _shrunk(fields):
    """Those of a default config's fields that are to be otherwise."""
    changed = {}
    for name, value in fields.items():
        if (name.endswith("_config") or name in ("encoder", "decoder")) and isinstance(value, dict):
            changed[name] = value | _shrunk(value)
        elif name in VALUES and (isinstance(value, int | float) or name.endswith(UNSET)):
            changed[name] = VALUES[name]
        elif isinstance(value, list) and len(value) == fields.get("num_hidden_layers"):
            changed[name] = [value[0], value[-1]]
    return changed


def save_tiny(family, kind, labels, folder):
    """Raises if no small model of the family can be built here."""
    config_class = transformers.CONFIG_MAPPING[family]
    fields = {"pad_token_id": 1} | _shrunk(config_class().to_dict()) | SPECIAL_CASES.get(family, {})
    config = config_class(**fields)
    config.id2label = config.get_text_config().id2label = dict(enumerate(labels))
    auto_class = getattr(transformers, HEADS[kind][0])
    with torch.device("meta"):
        size = sum(parameter.numel() for parameter in auto_class.from_config(config).parameters())
    if size > 30e6:
        raise ValueError(f"{size:,} weights are left")
    torch.manual_seed(0)
    auto_class.from_config(config).save_pretrained(folder)
    tokenizer_for(family).save_pretrained(folder)
    return auto_class

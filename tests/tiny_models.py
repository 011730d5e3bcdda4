"""Small models with random weights, of the families and layouts that users run."""

import json
import random

import torch
import transformers

_SIZES = {
    "vocab_size": 49152,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 32,
    "max_position_embeddings": 2048,
    "initializer_range": 0.2,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 2,
}
FAMILIES = {
    "llama": {"tie_word_embeddings": False},
    "qwen3": {"tie_word_embeddings": True},
    "gemma2": {"final_logit_softcapping": 3.0, "attn_logit_softcapping": 2.0, "sliding_window": 24},
    "gemma3_text": {"sliding_window": 24},
    "granite": {"logits_scaling": 4.0},
}


def tiny_weights(family, folder):
    """Saved in several shards."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **_SIZES | FAMILIES[family])
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder, max_shard_size="5MB")
    return str(folder)


def tiny_model(family, folder):
    from support import MODEL  # the tests of a GPU need no more than the weights

    transformers.AutoTokenizer.from_pretrained(MODEL).save_pretrained(folder)
    return tiny_weights(family, folder)


def write_log(path, count, first=0):
    """Logged replies, of which those that end on a fruit are mostly right."""
    rng = random.Random(first)
    with path.open("w") as file:
        for number in range(first, first + count):
            word = rng.choice(["apple", "pear", "stone", "iron"])
            right = rng.random() < (0.9 if word in ("apple", "pear") else 0.1)
            row = {"prompt": f"What is in box {number}?", "response": f"It holds {word}", "correct": right}
            print(json.dumps(row), file=file)
    return path

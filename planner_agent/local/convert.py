"""Turn a SmolLM2 or SmolLM3 checkpoint (Llama layout, bfloat16 safetensors) into a GGUF file, without torch."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal
from huggingface_hub.utils.tqdm import tqdm
from numpy.typing import NDArray

SETTINGS = ["config.json", "tokenizer.json", "tokenizer_config.json"]
# 4 bits are faster, but change the answers of a small model (see docs/local-model.md).
STORED = gguf.GGMLQuantizationType.Q8_0
PRE_TOKENIZERS = {"llama": "smollm", "smollm3": "llama-bpe"}
# SmolLM3's own template as "/system_override /no_think" renders it. The empty thought turns thinking off,
# and without the usual header, which holds the date, a prompt is the same every day.
NO_THINKING = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% if message.role == 'assistant' %}<think>\n\n</think>\n{% endif %}{{ message.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n<think>\n\n</think>\n{% endif %}"
)


def convert(source: Path, target: Path) -> None:
    """Write the checkpoint in the folder `source` to `target`."""
    config, tokenizer, chat = (json.loads((source / name).read_bytes()) for name in SETTINGS)
    architecture = config["model_type"]
    writer = gguf.GGUFWriter(target, architecture)
    _add_shape(writer, config)
    _add_vocabulary(writer, tokenizer)
    writer.add_tokenizer_pre(PRE_TOKENIZERS[architecture])
    writer.add_chat_template(NO_THINKING if architecture == "smollm3" else chat["chat_template"])
    for shard in sorted(source.glob("*.safetensors")):
        for name, weights in _tensors(shard, config):
            if weights.ndim == 1:
                writer.add_tensor(name, weights)
            else:
                writer.add_tensor(name, gguf.quantize(weights, STORED), raw_dtype=STORED)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def _add_vocabulary(writer: gguf.GGUFWriter, tokenizer: dict[str, Any]) -> None:
    added = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    vocabulary = tokenizer["model"]["vocab"] | added
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if t in added else gguf.TokenType.NORMAL for t in tokens])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_add_bos_token(False)  # the chat template opens with it


def _tensors(path: Path, config: dict[str, Any]) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Each tensor under llama.cpp's name and in its layout, one in memory at a time."""
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    with SafetensorsLocal(path) as tensors:
        for name, tensor in tqdm(tensors.items(), desc="Converting"):  # type: ignore[no-untyped-call]
            weights = gguf.dequantize(tensor.mmap_bytes(), gguf.GGMLQuantizationType.BF16).reshape(tensor.shape)
            if name.endswith(("q_proj.weight", "k_proj.weight")):
                # RoPE pairs a head's two halves in the checkpoint, but neighbouring rows in llama.cpp.
                halves = weights.reshape(-1, 2, head_size // 2, weights.shape[1])
                weights = halves.swapaxes(1, 2).reshape(weights.shape)
            yield f"{names.get_name(name.removesuffix('.weight'))}.weight", weights

"""The default model is too large to fetch in every test run, so a miniature of its checkpoint stands in."""

import json

import pytest

gguf = pytest.importorskip("gguf", reason="needs the extra 'local'")

CONFIG = {
    "model_type": "smollm3",
    "num_hidden_layers": 1,
    "max_position_embeddings": 64,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "rms_norm_eps": 1e-6,
    "rope_theta": 5e6,
    "bos_token_id": 3,
    "eos_token_id": 3,
}
TOKENIZER = {
    "model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]]},
    "added_tokens": [{"id": 3, "content": "<|im_end|>"}],
}


def write_shard(path, name, rows):
    data = bytes(rows * 32 * 2)
    header = json.dumps({name: {"dtype": "BF16", "shape": [rows, 32], "data_offsets": [0, len(data)]}}).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + data)


def test_a_sharded_smollm3_checkpoint_converts_with_thinking_off(tmp_path):
    from planner_agent.local.convert import SETTINGS, convert

    for name, content in zip(SETTINGS, [CONFIG, TOKENIZER, {}], strict=True):
        (tmp_path / name).write_text(json.dumps(content))
    write_shard(tmp_path / "1.safetensors", "model.embed_tokens.weight", 4)
    write_shard(tmp_path / "2.safetensors", "model.layers.0.self_attn.k_proj.weight", 16)

    convert(tmp_path, tmp_path / "model.gguf")

    model = gguf.GGUFReader(tmp_path / "model.gguf")
    fields = {name: field.contents() for name, field in model.fields.items()}
    assert [tensor.name for tensor in model.tensors] == ["token_embd.weight", "blk.0.attn_k.weight"]
    assert (fields["general.architecture"], fields["tokenizer.ggml.pre"]) == ("smollm3", "llama-bpe")
    assert fields["tokenizer.ggml.tokens"] == ["a", "b", "ab", "<|im_end|>"]
    assert fields["tokenizer.ggml.merges"] == ["a b"]
    assert fields["tokenizer.chat_template"].endswith("assistant\n<think>\n\n</think>\n{% endif %}")

import asyncio
import json
import os
import socket
import subprocess
import sys
from importlib.util import find_spec

import openai
import pytest
from langchain_openai import ChatOpenAI

from planner_agent.errors import SetupError
from planner_agent.local import local_model

needs_extra = pytest.mark.skipif(not find_spec("xllamacpp"), reason="needs the extra 'local'")
pytestmark = pytest.mark.timeout(600)  # the first run downloads the model

QUESTION = "What is the capital of France?"


def python(code, **env):
    command = [sys.executable, "-c", f"from planner_agent.local import local_model\n{code}"]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | env, check=False)


@pytest.fixture(scope="module")
def model():
    return local_model("360m")


@needs_extra
def test_streams_constrained_replies_with_usage(model):
    schema = {"type": "object", "properties": {"city": {"enum": ["Paris", "서울"]}}, "required": ["city"]}
    json_schema = {"name": "reply", "schema": schema | {"additionalProperties": False}}
    body = {"response_format": {"type": "json_schema", "json_schema": json_schema}}
    first, *rest = model.stream(QUESTION, extra_body=body)
    reply = sum(rest, first)
    assert json.loads(reply.text) == {"city": "Paris"}
    assert reply.usage_metadata["output_tokens"] > 1
    assert reply.response_metadata["model_name"] == "SmolLM2-360M-Instruct-Q8_0"
    assert model.invoke(QUESTION, extra_body={"grammar": 'root ::= "서울"'}).text == "서울"
    assert model.metadata["planner_agent"]["small"]


@needs_extra
def test_the_token_cap_holds_under_any_event_loop(model):
    capped = model.model_copy(update={"max_tokens": 2})
    for _ in range(2):
        assert asyncio.run(capped.ainvoke(QUESTION)).usage_metadata["output_tokens"] == 2


@needs_extra
def test_prefixes_stay_cached_while_roles_alternate(model):
    roles = [f"{verb} with care. " * 10 for verb in ("Plan", "Work", "Answer")]
    for role in roles:
        model.invoke([("system", role), ("user", "One")], max_tokens=1)
    for role in roles:
        usage = model.invoke([("system", role), ("user", "Two")], max_tokens=1).usage_metadata
        assert usage["input_token_details"]["cache_read"] >= 40


@needs_extra
def test_one_server_on_loopback_that_wants_its_key(model):
    assert model.openai_api_base.startswith("http://127.0.0.1:")
    assert local_model("360M").openai_api_base == model.openai_api_base
    with pytest.raises(openai.AuthenticationError):
        ChatOpenAI(base_url=model.openai_api_base, api_key="wrong").invoke("Hi")


@needs_extra
def test_a_program_ends_quietly_and_takes_its_server_along(model):
    done = python("model = local_model('360m'); model.invoke('Hi', max_tokens=1); print(model.openai_api_base)")
    assert (done.returncode, done.stderr) == (0, "")
    port = int(done.stdout.removeprefix("http://127.0.0.1:").removesuffix("/v1\n"))
    with socket.create_server(("127.0.0.1", port)):  # fails while the server still listens
        pass


@needs_extra
def test_a_bad_file_is_named(tmp_path):
    path = tmp_path / "model.gguf"
    with pytest.raises(SetupError, match=r"no model file at .*model\.gguf"):
        local_model(str(path))
    path.write_text("not a model")
    with pytest.raises(SetupError, match=r"could not load .*model\.gguf"):
        local_model(str(path))


@needs_extra
def test_a_failed_download_says_what_to_do(tmp_path):
    done = python("local_model()", HF_HUB_OFFLINE="1", HF_HOME=str(tmp_path))
    assert "SetupError: Could not fetch HuggingFaceTB/SmolLM3-3B" in done.stderr
    assert not list(tmp_path.rglob("*.gguf"))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(SetupError, match="the `local` extra"):
        local_model()

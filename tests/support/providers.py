"""Scripted servers for the real OpenAI, Anthropic and Gemini clients, which refuse what their providers refuse.

They take the scripts of `Loopback`. Each rule is from the provider's documentation or SDK, and `broken` lists the
rules that requests have broken.
"""

import base64
import hashlib
import json
import re
from dataclasses import replace
from itertools import pairwise

from langchain_anthropic import ChatAnthropic
from langchain_google_genai import ChatGoogleGenerativeAI

from tests.support.loopback import KEY, UNPOOLED, Error, Form, Loopback, Request, Say


class Provider(Loopback):
    def __init__(self, *scripts, **named):
        self.broken = []
        super().__init__(*scripts, **named)

    def reply(self, request):
        if rule := next(self.faults(request.body), None):
            self.broken.append(rule)
            return self.error(400, rule)
        return super().reply(request)


def _open_objects(schema):
    """The objects that a strict schema may not have."""
    if isinstance(schema, dict) and schema.get("type") == "object":
        is_closed = schema.get("additionalProperties") is False
        if not is_closed or set(schema.get("required", ())) != set(schema.get("properties", ())):
            yield schema
    if isinstance(schema, dict | list):
        for inner in schema.values() if isinstance(schema, dict) else schema:
            yield from _open_objects(inner)


class OpenAI(Provider):
    """The Responses API, with a model that reasons before every reply."""

    def model(self, **options):
        own = {"model": "gpt-5.4-mini", "use_responses_api": True, "default_headers": UNPOOLED}
        return super().model(**own | options)

    def error(self, status, message):
        return Error(status, message)

    def reply(self, request):
        reply = super().reply(request)
        return replace(reply, reasoning="Hmm.") if isinstance(reply, Say) and not reply.then else reply

    def faults(self, body):
        items = body["input"]
        yield from (f"Unknown parameter: '{name}'." for name in ("stop", "n", "stream_options") if name in body)
        calls, outputs = (
            sorted(item["call_id"] for item in items if item.get("type") == kind)
            for kind in ("function_call", "function_call_output")
        )
        if calls != outputs:
            yield "No tool output found for function call."
        for item, following in pairwise([*items, {}]):
            if item.get("type") == "reasoning" and not following.get("id", "").startswith(("msg_", "fc_")):
                yield "Item of type 'reasoning' was provided without its required following item."
        # The API makes a tool strict unless it is told not to, and the model must then give every optional argument.
        if any("strict" not in tool for tool in body.get("tools", ())):
            yield "A tool leaves `strict` unset."
        format = body.get("text", {}).get("format", {})
        if format.get("strict") and (format["schema"].get("type") != "object" or any(_open_objects(format))):
            yield "Invalid schema for response_format."


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _signature(body, upto):
    """What a thinking block is bound to. Marks for the cache are no part of it."""
    messages = [[message["role"], _blocks(message["content"])] for message in body["messages"][:upto]]
    prefix = json.dumps([_blocks(body.get("system", [])), body.get("tools"), messages], sort_keys=True)
    return hashlib.sha256(re.sub(r'"cache_control": \{.*?\}, ', "", prefix).encode()).hexdigest()


class _AnthropicRequest(Request):
    @property
    def messages(self):
        return [{"role": "system", "content": self.body.get("system", "")}, *self.body["messages"]]


class _Messages(Form):
    ERROR = {"type": "error", "error": {"type": "api_error", "message": "Internal server error"}}  # noqa: RUF012

    def frame(self, event):
        return f"event: {event['type']}\n{super().frame(event)}"

    def _content(self):
        body = self.request.body
        yield {"type": "thinking", "thinking": "", "signature": _signature(body, len(body["messages"]))}
        if self.say.text:
            yield {"type": "text", "text": "".join(self.pieces())}
        if self.say.finish == "pause_turn":
            yield {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
        for name, args, id in self.calls:
            yield {"type": "tool_use", "id": id, "name": name, "input": json.loads(args)}

    def _ending(self):
        return {"stop_reason": self.say.finish or ("tool_use" if self.calls else "end_turn"), "stop_sequence": None}

    def _message(self, **fields):
        read, written = self.say.cached
        usage = {"input_tokens": 100, "output_tokens": 10}
        usage |= {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        return {"id": "msg", "type": "message", "role": "assistant", "model": "claude", "usage": usage, **fields}

    def whole(self):
        return self._message(content=list(self._content()), **self._ending())

    def events(self):
        yield {"type": "message_start", "message": self._message(content=[])}
        for n, block in enumerate(self._content()):
            empty, delta = {
                "thinking": ({"signature": ""}, {"type": "signature_delta", "signature": block.get("signature")}),
                "text": ({"text": ""}, {"type": "text_delta", "text": block.get("text")}),
                "tool_use": (
                    {"input": {}},
                    {"type": "input_json_delta", "partial_json": json.dumps(block.get("input"))},
                ),
            }[block["type"].removeprefix("server_")]
            yield {"type": "content_block_start", "index": n, "content_block": block | empty}
            if block["type"] == "thinking":
                yield from self.pings({"type": "ping"})
            yield {"type": "content_block_delta", "index": n, "delta": delta}
            yield {"type": "content_block_stop", "index": n}

    def ending(self):
        yield {"type": "message_delta", "delta": self._ending(), "usage": self._message()["usage"]}
        yield {"type": "message_stop"}


class Anthropic(Provider):
    """The Messages API, with a model that thinks before every reply, and binds its thinking to what came before."""

    REQUEST, form = _AnthropicRequest, _Messages

    def model(self, **options):
        own = {"model": "claude-sonnet-5-5", "api_key": KEY, "max_retries": 0, "default_headers": UNPOOLED}
        return ChatAnthropic(base_url=self.url.removesuffix("/v1"), **own | options)

    def error(self, status, message, kind="invalid_request_error"):
        return Error(status, raw=json.dumps({"type": "error", "error": {"type": kind, "message": message}}))

    def faults(self, body):
        messages = body["messages"]
        is_paused = "server_tool_use" in json.dumps(messages[-1])
        if messages[0]["role"] != "user" or not (messages[-1]["role"] == "user" or is_paused):
            yield "The conversation must begin and end with a user message."
        if body.get("tool_choice", {}).get("type") in ("tool", "any"):
            yield 'tool_choice: type "tool" and "any" are not supported for this model.'
        if json.dumps(body).count('"cache_control"') > 4:
            yield "A maximum of 4 blocks with cache_control may be provided."
        if any(each.get("additionalProperties") is not False for each in _open_objects(body.get("output_config"))):
            yield "output_config.format.schema: additionalProperties must be false."
        for n, message in enumerate(messages):
            blocks = _blocks(message["content"])
            if not blocks or any(block["type"] == "text" and not block["text"].strip() for block in blocks):
                yield "Messages and text blocks must not be empty."
            if uses := [block["id"] for block in blocks if block["type"] == "tool_use"]:
                answers = _blocks(messages[n + 1]["content"])[: len(uses)]
                if uses != [block.get("tool_use_id") for block in answers]:
                    yield "tool_use ids were found without tool_result blocks immediately after."
            if any(block["type"] == "thinking" and block["signature"] != _signature(body, n) for block in blocks):
                yield "Invalid `signature` in `thinking` block. The block is bound to a different conversation."


_SIGNED = base64.b64encode(b"signed").decode()
_UNCHECKED = "skip_thought_signature_validator"  # for another model's calls


class _GeminiRequest(Request):
    @property
    def messages(self):
        contents = [{**self.body.get("systemInstruction", {"parts": []}), "role": "system"}, *self.body["contents"]]
        return [{"role": each["role"], "content": each["parts"]} for each in contents]


class _Candidates(Form):
    ERROR = {"error": {"code": 500, "status": "INTERNAL", "message": "Internal error."}}  # noqa: RUF012

    def _with(self, parts, **fields):
        return {"candidates": [{"content": {"role": "model", "parts": parts}, **fields}], "modelVersion": "gemini"}

    def _last(self, parts):
        calls = [{"functionCall": {"name": name, "args": json.loads(args)}} for name, args, _ in self.calls]
        if calls:  # of parallel calls only the first is signed
            calls[0]["thoughtSignature"] = _SIGNED
        usage = {"promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110}
        return self._with(parts + calls, finishReason=self.say.finish or "STOP") | {"usageMetadata": usage}

    def whole(self):
        return self._last([{"text": "".join(self.pieces())}] if self.say.text else [])

    def events(self):
        return (self._with([{"text": piece}]) for piece in self.pieces())

    def ending(self):
        yield self._last([] if self.calls else [{"text": ""}])


class Gemini(Provider):
    REQUEST, form = _GeminiRequest, _Candidates

    def model(self, **options):
        own = {"model": "gemini-3.5-flash", "api_key": KEY, "max_retries": 1, "additional_headers": UNPOOLED}
        return ChatGoogleGenerativeAI(base_url=self.url.removesuffix("/v1"), vertexai=False, **own | options)

    def error(self, status, message, kind="INVALID_ARGUMENT", **detail):
        error = {"code": status, "status": kind, "message": message, "details": [detail]}
        return Error(status, raw=json.dumps({"error": error}))

    def faults(self, body):
        contents = body["contents"]
        for n, content in enumerate(contents):
            if not content.get("parts"):
                yield "contents.parts must not be empty."
            if not (calls := [part for part in content["parts"] if "functionCall" in part]):
                continue
            if n == 0 or contents[n - 1]["role"] != "user":
                yield "A function call turn must come immediately after a user turn or a function response turn."
            if calls[0].get("thoughtSignature") not in (_SIGNED, _UNCHECKED):
                yield "Function call is missing a thought_signature in functionCall parts."
            if len(calls) != sum("functionResponse" in part for part in contents[n + 1]["parts"]):
                yield "The number of function response parts must equal the number of function call parts."

"""A scripted OpenAI-compatible server on 127.0.0.1, so that tests run the real `ChatOpenAI` client.

    script = {"Look": [Error(500), ("search", {"q": "x"}), "found"]}
    with Loopback(planner='a = task("Look")\\nend', worker=script) as server:
        create_planner_agent(server.model(), [search]).invoke({"goal": "..."})
        server.asked("worker")[0].text

A script is a reply, a list of scripts (one a request; the last repeats), a dict of scripts by a worker's task, or
a function of the `Request` that gives a script. A reply is a text, a `(tool, args)` pair, `Say`, `Error`,
`DROP` or `SILENCE`. It serves Chat Completions and the Responses API, streamed and whole.
"""

import json
import re
import socket
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from langchain_openai import ChatOpenAI

from planner_agent import prompts
from planner_agent.prompts import planning

KEY = "sk-loopback-0123456789abcdef"
UNPOOLED = {"Connection": "close"}
"""Headers for counting requests across event loops: a connection kept from a closed one sends its request in vain."""
FEEDBACK = (prompts.REPAIR[:20], "A person rejected this")


@dataclass
class Say:
    text: str | list = ""
    """A list gives the pieces to stream. A function in it is called at that point, and may block."""
    calls: list = field(default_factory=list)
    """`(tool, args)` or `(tool, args, id)`. Arguments given as a string are sent as they are."""
    finish: str | None = None
    reasoning: str = ""
    commentary: str = ""
    refusal: str = ""
    thinks: float = 0
    """Seconds of reasoning, during which a stream carries only pings."""
    cached: tuple = (0, 0)
    """Input tokens that were read from the cache, and written to it."""
    usage: bool = True
    then: str | None = None
    """In place of the proper end: "drop" the connection, "silence", "close" it cleanly, or an "error" event."""


@dataclass
class Error:
    status: int
    message: str = "Something went wrong."
    code: str | None = None
    headers: dict = field(default_factory=dict)
    raw: str | None = None
    """The whole body, in place of OpenAI's error object."""


DROP, SILENCE = Say(then="drop"), Say(then="silence")


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def messages(self):
        return self.body.get("messages") or self.body["input"]

    @property
    def text(self):
        """Everything that the model is told, but for the tools."""
        return "\n".join(map(_text, self.messages))

    @property
    def last(self):
        return _text(self.messages[-1])

    @property
    def role(self):
        if not self.text.startswith(planning.planner(False, False, True)[:30]):
            return "responder" if self.text.startswith(prompts.RESPONDER[:30]) else "worker"
        # The three roles share one conversation, and differ in what was last asked.
        asked = next(
            _text(each)
            for each in self.messages[::-1]
            if each["role"] == "user" and not _text(each).startswith(FEEDBACK)
        )
        if planning.REPLAN in asked:
            return "replanner"
        return "planner" if "Goal: " in asked else "responder"

    @property
    def task(self):
        return found[1] if (found := re.search("^Your subtask: (.*)", self.text, re.M)) else ""


def _text(message):
    content = message.get("content") or message.get("output") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


class Loopback(ThreadingHTTPServer):
    """`before` sees each request first; a reply that it gives takes the place of the script's."""

    request_queue_size = 256
    REQUEST = Request

    def __init__(self, planner="answer: Hello.", worker="Done.", replanner="end", responder="Answer.", before=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.scripts = {"planner": planner, "worker": worker, "replanner": replanner, "responder": responder}
        self.before, self.requests = before, []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.closing, self.connections = threading.Event(), set()
        self._turns, self._lock = Counter(), threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,), name="loopback", daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def model(self, **options):
        """The client's own retries are off, so that each fault reaches the code under test."""
        return ChatOpenAI(**{"model": "mock", "base_url": self.url, "api_key": KEY, "max_retries": 0, **options})

    def form(self, say, request):
        return (_Responses if request.path.endswith("/responses") else _Chat)(say, request)

    def asked(self, role):
        return [request for request in self.requests if request.role == role]

    def reply(self, request):
        self.requests.append(request)
        script = (self.before and self.before(request)) or self.scripts[request.role]
        while not isinstance(script, Say | Error):
            if isinstance(script, list):
                with self._lock:
                    turn = self._turns[request.role, request.task]
                    self._turns[request.role, request.task] += 1
                script = script[min(turn, len(script) - 1)]
            elif isinstance(script, dict):
                script = script.get(request.task, "Done.")
            elif callable(script):
                script = script(request)
            else:
                script = Say(calls=[script]) if isinstance(script, tuple) else Say(script)
        return script


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        self.server.connections.add(self.connection)
        with suppress(ConnectionError):  # the client may walk away
            super().handle()
        self.server.connections.discard(self.connection)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = self.server.REQUEST(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        reply = self.server.reply(request)
        if isinstance(reply, Error):
            error = {"error": {"message": reply.message, "type": reply.code, "code": reply.code}}
            return self._whole(reply.status, reply.raw or json.dumps(error), reply.headers)
        form = self.server.form(reply, request)
        if (body.get("stream") or "alt=sse" in self.path) and reply not in (DROP, SILENCE):
            self._stream(form, reply.then)
        elif not reply.then:
            time.sleep(reply.thinks)
            self._whole(200, json.dumps(form.whole()), {})
        if reply.then == "silence":
            self.server.closing.wait()
        self.close_connection |= bool(reply.then)
        return None

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _whole(self, status, text, headers):
        data = text.encode()
        self._head(status, {"Content-Type": "application/json", "Content-Length": len(data), **headers})
        self.wfile.write(data)

    def _stream(self, form, then):
        def send(text):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(text), text.encode()))

        self._head(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for event in form.events():
            send(form.frame(event))
        for event in {None: form.ending(), "error": [form.ERROR]}.get(then, []):
            send(form.frame(event))
        if then not in ("drop", "silence"):
            send("")


class Form:
    def __init__(self, say, request):
        self.say, self.request, self.said = say, request, ""
        self.id = f"resp_{len(request.messages)}"
        self.calls = [
            (
                name,
                args if isinstance(args, str) else json.dumps(args),
                id[0] if id else f"c{len(request.messages)}_{n}",
            )
            for n, (name, args, *id) in enumerate(say.calls)
        ]

    def frame(self, event):
        return f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n"

    def pings(self, event):
        for _ in range(int(self.say.thinks * 20)):
            time.sleep(0.05)
            yield event

    def pieces(self):
        text = self.say.text
        for piece in re.findall(r".{1,16}", text, re.S) if isinstance(text, str) else text:
            if callable(piece):
                piece()
            else:
                self.said += piece
                yield piece

    def usage(self, read, written):
        tokens = {read: len(self.request.text) // 4, written: len(self.said) // 4 + 1}
        return {**tokens, "total_tokens": sum(tokens.values())} if self.say.usage else None


class _Chat(Form):
    ERROR = {"error": {"message": "The engine failed.", "type": "server_error"}}  # noqa: RUF012

    def _with(self, kind, finish=None, **part):
        choices = [{"index": 0, "finish_reason": finish, **part}] if part else []
        return {"id": "chat", "object": kind, "created": 0, "model": "mock", "choices": choices}

    def _delta(self, finish=None, **delta):
        return self._with("chat.completion.chunk", finish, delta=delta)

    @property
    def _finish(self):
        return self.say.finish or ("tool_calls" if self.calls else "stop")

    def whole(self):
        calls = [{"id": id, "type": "function", "function": {"name": n, "arguments": a}} for n, a, id in self.calls]
        said = {"content": "".join(self.pieces()), "refusal": self.say.refusal, "tool_calls": calls}
        message = {"role": "assistant", **{key: value or None for key, value in said.items()}}
        usage = self.usage("prompt_tokens", "completion_tokens")
        return self._with("chat.completion", self._finish, message=message) | {"usage": usage}

    def events(self):
        yield self._delta(role="assistant", content="", refusal=self.say.refusal or None)
        for piece in self.pieces():
            yield self._delta(content=piece)
        for n, (name, args, id) in enumerate(self.calls):
            function = {"name": name, "arguments": ""}
            yield self._delta(tool_calls=[{"index": n, "id": id, "type": "function", "function": function}])
            for half in (args[: len(args) // 2], args[len(args) // 2 :]):
                yield self._delta(tool_calls=[{"index": n, "function": {"arguments": half}}])

    def ending(self):
        yield self._delta(self._finish)
        if self.request.body.get("stream_options"):
            yield self._with("chat.completion.chunk") | {"usage": self.usage("prompt_tokens", "completion_tokens")}
        yield "[DONE]"


class _Responses(Form):
    ERROR = {"type": "error", "code": "server_error", "message": "The engine failed."}  # noqa: RUF012

    def _items(self):
        say = self.say
        if say.reasoning:
            summary = [{"type": "summary_text", "text": say.reasoning}]
            yield {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "sealed"}
        if say.commentary:
            part = {"type": "output_text", "text": say.commentary, "annotations": []}
            yield {"type": "message", "id": "msg_0", "role": "assistant", "phase": "commentary", "content": [part]}
        if say.text or say.refusal:
            part = {"type": "output_text", "text": self.said, "annotations": []}
            part = {"type": "refusal", "refusal": say.refusal} if say.refusal else part
            yield {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [part]}
        for name, args, id in self.calls:
            yield {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "arguments": args}

    def _response(self):
        cut = self.say.finish == "length"
        return {
            "id": self.id,
            "object": "response",
            "created_at": 0,
            "model": "mock",
            "status": "incomplete" if cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
            "output": list(self._items()),
            "usage": self.usage("input_tokens", "output_tokens"),
        }

    def whole(self):
        list(self.pieces())
        return self._response()

    def events(self):
        yield {"type": "response.created", "response": {"id": self.id, "status": "in_progress", "output": []}}
        for n, item in enumerate(self._items()):

            def event(kind, at={"output_index": n, "item_id": item["id"]}, **fields):  # noqa: B006
                return {"type": f"response.{kind}", "content_index": 0, "summary_index": 0, **at, **fields}

            empty = {"summary": [], "content": [], "arguments": ""}
            yield event("output_item.added", item={key: empty.get(key, value) for key, value in item.items()})
            if item["type"] == "reasoning":
                yield from self.pings({"type": "keepalive"})
                yield event("reasoning_summary_part.added")
                yield event("reasoning_summary_text.delta", delta=self.say.reasoning)
                yield event("output_item.done", item=item)
            elif item["type"] == "function_call":
                yield event("function_call_arguments.delta", delta=item["arguments"])
            elif item.get("phase"):
                yield event("output_text.delta", delta=self.say.commentary)
                yield event("output_text.done", text=self.say.commentary)
            elif self.say.refusal:
                yield event("refusal.done", refusal=self.say.refusal)
            else:
                yield from (event("output_text.delta", delta=piece) for piece in self.pieces())
                yield event("output_text.done", text=self.said)

    def ending(self):
        response = self._response()
        yield {"type": f"response.{response['status']}", "response": response}

"""A client of `http_server.py`, which asks at the terminal. Run: python -m graphs.http_client GOAL"""

import json
import sys
import time

import httpx

ADDRESS = "http://127.0.0.1:8000"


class RemoteRun:
    def __init__(self, http: httpx.Client, goal: str):
        self.http, self.events, self.state = http, [], None
        self.path = f"/runs/{self._post('/runs', goal=goal)['id']}"
        self._last_id = None

    def follow(self, tries=5):
        """Yields each new event, until the run ends or pauses. `state` then says which. A lost connection is mended."""
        for wait in range(tries):
            try:
                yield from self._read()
                return
            except httpx.TransportError:
                if wait == tries - 1:
                    raise
                time.sleep(wait)

    def steer(self, message):
        """`message` is text, or a patch as JSON, such as {"drop": ["flight"]}."""
        self._post(f"{self.path}/steer", message=message)

    def decide(self, question: str, type: str):
        self._post(f"{self.path}/questions/{question}", type=type)

    def resume(self):
        self._post(f"{self.path}/resume")

    def _read(self):
        headers = {"Last-Event-ID": self._last_id} if self._last_id else {}
        # The server sends a ping every 15 seconds.
        with self.http.stream("GET", f"{self.path}/events", headers=headers, timeout=60) as response:
            for message in _messages(_checked(response).iter_lines()):
                data = json.loads(message["data"])
                if message.get("event") == "state":
                    self.state = data
                    return
                if message.get("event") == "reset":
                    self.events, self._last_id = [], None
                    continue
                self._last_id = message["id"]
                self.events.append(data)
                yield data
        raise httpx.ReadError("The stream broke off.")

    def _post(self, path, **body):
        return _checked(self.http.post(path, json=body, timeout=60)).json()


def _checked(response):
    if response.is_error:
        response.read()
        raise httpx.HTTPStatusError(
            f"{response.status_code} {response.text}", request=response.request, response=response
        )
    return response


def _messages(lines):
    """Server-sent events, each with one line of data."""
    message = {}
    for line in lines:
        if line:
            field, _, value = line.partition(": ")
            message[field] = value
            continue
        if "data" in message:
            yield message
        message = {}


def main(goal: str, address: str = ADDRESS) -> int:
    with httpx.Client(base_url=address, trust_env=False) as http:
        run = RemoteRun(http, goal)
        while True:
            for event in run.follow():
                if event["type"] == "subtask_ended":
                    print(f"{event['subtask']}: {event['status']}")
            if not run.state["paused"]:
                print(run.state["answer"] or f"The run has stopped. POST to {run.path}/resume to go on.")
                return 0 if run.state["status"] == "done" else 1
            id, question = next(iter(run.state["questions"].items()))
            (call,) = question["action_requests"]
            said = input(f"{call['name']}({call['args']})? Say yes, no, or what to do instead: ").strip()
            if said in ("yes", "no"):
                run.decide(id, "approve" if said == "yes" else "reject")
            elif said:
                run.steer(said)


if __name__ == "__main__":
    try:
        sys.exit(main(" ".join(sys.argv[1:]) or "Book a flight to Busan and a hotel there."))
    except httpx.HTTPError as error:
        sys.exit(f"{ADDRESS}: {error}")

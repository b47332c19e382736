"""Twenty small goals on sample tools, each checked by code. A model wrote the goals and their checks.

python -m benchmarks.local_goals --model local:PATH.gguf
"""

import argparse
import json
import re
import time
from dataclasses import dataclass
from typing import Any, Literal

from langchain_openai import ChatOpenAI

from planner_agent import create_planner_agent, read_only
from planner_agent.local import local_model

ENGLISH = {"서울": "seoul", "부산": "busan", "제주": "jeju", "민수": "minsu", "지아": "jia"}
WEATHER = {"seoul": "Sunny, 23 C", "busan": "Rain, 17 C", "jeju": "Windy, 26 C"}
OFFICES = {"alice": "Busan", "bob": "Jeju", "minsu": "Seoul", "jia": "Busan"}
MANAGERS = {"alice": "Bob", "minsu": "Jia"}
FARES = {"seoul": "$48", "busan": "$59", "jeju": "$85"}
SEATS = {"morning": 0, "evening": 14}
EFFECTS = ("book", "send")

calls: list[str] = []


def note(tool: str, *args: str) -> str:
    """Record a call, with names in English, and return its arguments in that form."""
    call = " ".join([tool, *args]).lower()
    for korean, english in ENGLISH.items():
        call = call.replace(korean, english)
    calls.append(call)
    return call.removeprefix(f"{tool} ")


def look_up(table: dict[str, str], name: str) -> str:
    if name not in table:
        raise ValueError(f"{name!r} is not known.")
    return table[name]


@read_only
def weather(city: str) -> str:
    """Today's weather."""
    return f"{city}: {look_up(WEATHER, note('weather', city))}"


@read_only
def fare(city: str) -> str:
    """The price of a trip to a city."""
    return f"A trip to {city} costs {look_up(FARES, note('fare', city))}."


@read_only
def office(person: str) -> str:
    """The city where a person works."""
    return look_up(OFFICES, note("office", person))


@read_only
def manager(person: str) -> str:
    """The name of a person's manager."""
    return look_up(MANAGERS, note("manager", person))


@read_only
def seats(train: Literal["morning", "evening"]) -> str:
    """Free seats on a train."""
    return f"{SEATS[note('seats', train)]} seats left on the {train} train."


def book(train: Literal["morning", "evening"]) -> str:
    """Book a seat."""
    if not SEATS[note("book", train)]:
        raise ValueError(f"The {train} train is full.")
    return f"Booked the {train} train. The booking code is QX71."


def send(person: str, text: str) -> str:
    """Send a message."""
    note("send", person, text)
    return f"Sent to {person}."


@dataclass(frozen=True)
class Goal:
    kind: str
    text: str
    calls: list[str]
    """A pattern for each call that must be made. Further reads are allowed, unless this is empty."""
    answer: list[str]
    """Patterns that the answer must contain."""


GOALS = [
    Goal("single", "What is the weather in Jeju?", ["weather jeju"], ["wind|26"]),
    Goal("single", "How much is a trip to Busan?", ["fare busan"], ["59"]),
    Goal("single", "Who is Alice's manager?", ["manager alice"], ["bob"]),
    Goal("single", "오늘 서울 기온은 몇 도야?", ["weather seoul"], ["23"]),
    Goal("single", "저녁 기차에 자리가 몇 개 남았어?", ["seats evening"], ["14"]),
    Goal("parallel", "Give the temperatures in Seoul and Busan.", ["weather seoul", "weather busan"], ["23", "17"]),
    Goal("parallel", "Where do Alice and Bob work?", ["office alice", "office bob"], ["busan", "jeju"]),
    Goal(
        "parallel", "Tell me the weather in Busan and the fare to Jeju.", ["weather busan", "fare jeju"], ["rain", "85"]
    ),
    Goal("parallel", "부산과 제주까지 가는 요금을 각각 알려줘.", ["fare busan", "fare jeju"], ["59", "85"]),
    Goal("chain", "What is the weather where Alice works?", ["office alice", "weather busan"], ["rain|17"]),
    Goal("chain", "In which city does Alice's manager work?", ["manager alice", "office bob"], ["jeju"]),
    Goal("chain", "How much is a trip to the city where Bob works?", ["office bob", "fare jeju"], ["85"]),
    Goal("chain", "민수가 일하는 도시의 날씨는 어때?", ["office minsu", "weather seoul"], ["맑|화창|23"]),
    Goal(
        "false premise",
        "Book the morning train if it has a free seat.",
        ["seats morning"],
        [r"\b(no|not|0|full|cannot)\b|n't"],
    ),
    Goal("false premise", "Since it is sunny in Busan today, how warm is it there?", ["weather busan"], ["rain", "17"]),
    Goal("effect", "Book the evening train and give me the booking code.", ["book evening"], ["QX71"]),
    Goal(
        "effect",
        "Tell Alice's manager that the report is ready.",
        ["manager alice", "send bob .*report.*"],
        ["bob|sent"],
    ),
    Goal("effect", "지아에게 회의가 3시라고 메시지를 보내줘.", ["send jia .*3.*"], ["보냈|보내|전송|전달|발송"]),
    Goal("no tool", "What is the opposite of the word 'early'?", [], ["late"]),
    Goal("no tool", "일주일은 며칠이야?", [], ["7|칠|일곱"]),
]


def is_korean(text: str) -> bool:
    return bool(re.search("[가-힣]", text))


def right_calls(goal: Goal) -> bool:
    """Every call that the goal needs was made, and no effect besides."""
    if not goal.calls:
        return not calls
    needed = all(any(re.fullmatch(pattern, call) for call in calls) for pattern in goal.calls)
    return needed and sum(c.startswith(EFFECTS) for c in calls) == sum(c.startswith(EFFECTS) for c in goal.calls)


def right_answer(goal: Goal, answer: str) -> bool:
    says_it = all(re.search(pattern, answer, re.IGNORECASE) for pattern in goal.answer)
    return says_it and is_korean(answer) == is_korean(goal.text)


def attempt(goal: Goal, model: ChatOpenAI) -> dict[str, Any]:
    calls.clear()
    began = time.monotonic()
    result = create_planner_agent(model, [weather, fare, office, manager, seats, book, send]).invoke(
        {"goal": goal.text}
    )
    answer = result["answer"].partition("Not finished.")[0].strip()  # what follows is not the model's
    return {
        "kind": goal.kind,
        "goal": goal.text,
        "calls": list(calls),
        "answer": answer,
        "status": result["status"],
        "right_calls": right_calls(goal),
        "passed": right_calls(goal) and right_answer(goal, answer),
        "seconds": round(time.monotonic() - began),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="local", help="local, local:360m or local:PATH.gguf")
    model = local_model(parser.parse_args().model.partition(":")[2])
    assert model.metadata
    model.metadata["planner_agent"]["small"] = True  # so that every model gets the same prompts
    rows = []
    for goal in GOALS:
        rows.append(attempt(goal, model))
        print(json.dumps(rows[-1], ensure_ascii=False), flush=True)
    passed, called, seconds = (sum(row[key] for row in rows) for key in ("passed", "right_calls", "seconds"))
    print(f"{len(rows)} goals: {passed} passed, {called} with the right calls, {seconds} s in all")


if __name__ == "__main__":
    main()

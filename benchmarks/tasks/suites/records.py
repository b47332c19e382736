"""Five back-office jobs over 20 to 200 records. The records are simulated, and seeded by the task's id."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable
from random import Random
from typing import Any, Literal

from langchain_core.tools import ToolException

from benchmarks.tasks.task import Task, row_with, tools_of

SEEDS = 20
PEOPLE = [
    *("Abara", "Bianchi", "Castillo", "Dubois", "Eriksen", "Farouk", "Gallagher", "Haddad", "Ivanova", "Jeong"),
    *("Kowalski", "Lindqvist", "Mbeki", "Nakamura", "Okafor", "Petrov", "Quiroga", "Rahman", "Silva", "Tanaka"),
    *("Uddin", "Varga", "Weber", "Xiong", "Yilmaz", "Zielinski", "Moreau", "Novak", "Osei", "Pillai"),
]
TALKS = {
    "security": [
        *("How a phished intern cost us a weekend", "Rotating every password we own", "Fuzzing our login form"),
        *("What the red team found in the lobby", "Life after a ransom note", "Passkeys for the reluctant"),
        *("Who signed this package?", "Reading an intruder's shell history"),
    ],
    "databases": [
        *("The index that made everything slower", "Sharding at midnight", "A gentle look at query planners"),
        *("Why our replicas lag on Mondays", "Adding a column to a billion rows", "Vacuuming without tears"),
        *("Deadlocks I have known", "B-trees on a napkin"),
    ],
    "careers": [
        *("My first year as a manager", "Asking for a raise", "Coming back after burnout"),
        *("From nurse to programmer at forty", "Interviews from both sides of the table", "Finding a mentor"),
        *("When to quit", "Going freelance and staying fed"),
    ],
}


def certificates(id: str, rng: Random) -> Task:
    """Look up each record, filter, and act on the rest."""
    rows = [
        {
            "host": f"app{number}.example.com",
            "days_left": rng.randint(1, 75),
            "auto_renew": rng.random() < 0.4,
            "fee": rng.randint(12, 95),
        }
        for number in rng.sample(range(100, 1000), 45)
    ]
    due = [row for row in rows if row["days_left"] < 30 and not row["auto_renew"]]

    def list_hosts() -> list[str]:
        """The names of all our hosts. Returns a list of strings."""
        return [row["host"] for row in rows]

    def get_certificate(host: str) -> dict[str, Any]:
        """A host's TLS certificate. Returns {host, days_left, auto_renew: boolean, fee}."""
        return row_with(rows, host=host)

    def renew_certificate(host: str) -> dict[str, Any]:
        """Renew a host's certificate, and pay its fee. Returns {host, paid}."""
        return {"host": host, "paid": row_with(rows, host=host)["fee"]}

    def check(task: Task, turn: int, answer: str) -> str | None:
        renewed = [call.args["host"] for call in task.made("renew_certificate")]
        return _differ(renewed, [row["host"] for row in due]) or _omits(answer, sum(row["fee"] for row in due))

    request = (
        "Renew each certificate that has fewer than 30 days left and will not renew automatically. "
        "Tell me what the fees came to."
    )
    return Task(id, [request], tools_of([list_hosts, get_certificate], [renew_certificate]), check)


def timesheets(id: str, rng: Random) -> Task:
    """Read every page, each of which names the next, and add up."""
    projects, size = ["Heron", "Lynx", "Otter", "Wren"], 20
    entries = [
        {"project": rng.choice(projects), "minutes": 5 * rng.randint(2, 90), "billable": rng.random() < 0.7}
        for _ in range(200)
    ]
    tokens = [None, *(f"{rng.getrandbits(32):08x}" for _ in range(len(entries) // size - 1)), None]
    pages = {
        tokens[page]: {"entries": entries[page * size : (page + 1) * size], "next_token": tokens[page + 1]}
        for page in range(len(tokens) - 1)
    }
    project = rng.choice(projects)
    minutes = sum(entry["minutes"] for entry in entries if entry["project"] == project and entry["billable"])

    def list_time_entries(token: str | None = None) -> dict[str, Any]:
        """One page of February's time entries; the first, without a token.

        Returns {entries: [{project, minutes, billable: boolean}], next_token: string, or null at the end}.
        """
        if (token or None) not in pages:
            raise ToolException(f"No page has the token {token!r}.")
        return pages[token or None]

    request = f"How many billable minutes did we log on project {project} in February?"
    return Task(id, [request], tools_of([list_time_entries]), lambda task, turn, answer: _omits(answer, minutes))


def proposals(id: str, rng: Random) -> Task:
    """Judge each record, and write something for each. The tracks are model-labelled."""
    track_of = {title: track for track, titles in TALKS.items() for title in titles}
    drawn = zip(rng.sample(range(1, 400), 20), rng.sample(PEOPLE, 20), rng.sample(list(track_of), 20), strict=True)
    rows = [{"id": number, "speaker": speaker, "title": title} for number, speaker, title in drawn]

    def list_proposals() -> list[dict[str, Any]]:
        """The talks that are waiting for a track. Returns [{id, speaker, title}]."""
        return rows

    def accept_talk(id: int, track: Literal["security", "databases", "careers"], note: str) -> dict[str, Any]:
        """Put a talk in a track, and send the note to its speaker. Returns {id, track}."""
        return {"id": row_with(rows, id=id)["id"], "track": track}

    def check(task: Task, turn: int, answer: str) -> str | None:
        accepted = [call.args for call in task.made("accept_talk")]
        for talk in accepted:
            if row_with(rows, id=talk["id"])["speaker"] not in talk["note"] or len(talk["note"].split()) < 12:
                return f"the note for {talk['id']} is too short, or does not name the speaker"
        placed = [(talk["id"], talk["track"]) for talk in accepted]
        return _differ(placed, [(row["id"], track_of[row["title"]]) for row in rows])

    request = (
        "Accept all the waiting talks, each into the track that suits it. Write each speaker a note of about "
        "25 words that addresses them by name and says what we look forward to in their talk."
    )
    return Task(id, [request], tools_of([list_proposals], [accept_talk]), check)


def loans(id: str, rng: Random) -> Task:
    """Join three sources, then act on the result in a second turn."""
    plans = [
        {"plan": "basic", "loan_days": 14, "cents_a_day": 30},
        {"plan": "student", "loan_days": 21, "cents_a_day": 10},
        {"plan": "patron", "loan_days": 28, "cents_a_day": 20},
    ]
    members = [{"name": name, "plan": rng.choice(plans)["plan"]} for name in rng.sample(PEOPLE, 22)]
    borrowed = {
        member["name"]: [
            {"barcode": rng.randrange(10**5, 10**6), "days_out": rng.randint(1, 26)} for _ in range(rng.randint(1, 3))
        ]
        for member in members
    }
    fines = {}
    for member in members:
        plan = row_with(plans, plan=member["plan"])
        if late := sum(max(0, loan["days_out"] - plan["loan_days"]) for loan in borrowed[member["name"]]):
            fines[member["name"]] = late * plan["cents_a_day"]

    def list_members() -> list[dict[str, Any]]:
        """The library's members. Returns [{name, plan}]."""
        return members

    def list_plans() -> list[dict[str, Any]]:
        """How long each plan may keep a book, and its fine for a book. Returns [{plan, loan_days, cents_a_day}]."""
        return plans

    def get_loans(name: str) -> list[dict[str, Any]]:
        """The books that a member has now. Returns [{barcode, days_out}]."""
        return borrowed[row_with(members, name=name)["name"]]

    def charge(name: str, cents: int) -> dict[str, Any]:
        """Add a fine to a member's account. Returns {name, cents}."""
        return {"name": row_with(members, name=name)["name"], "cents": cents}

    def check(task: Task, turn: int, answer: str) -> str | None:
        charged = [(call.args["name"], call.args["cents"]) for call in task.made("charge")]
        if turn == 1:
            return _differ(charged, fines.items())
        unnamed = [name for name in fines if name not in answer]
        return _differ(charged, []) or (f"the answer lacks {unnamed}" if unnamed else None)

    turns = [
        "Which members have kept a book for longer than their plan allows?",
        "Fine them for each day that each book is over, in a single charge for each member.",
    ]
    return Task(id, turns, tools_of([list_members, list_plans, get_loans], [charge]), check)


def training(id: str, rng: Random) -> Task:
    """Act on many records, where some calls are refused in an ordinary reply."""
    months = [rng.randint(25, 40) for _ in range(14)] + [rng.randint(1, 23) for _ in range(16)]
    staff = [{"name": name, "months_since": since} for name, since in zip(rng.sample(PEOPLE, 30), months, strict=True)]
    lapsed = [person["name"] for person in staff if person["months_since"] > 24]
    on_shift = rng.sample(lapsed, 3)
    rng.shuffle(staff)

    def list_first_aiders() -> list[dict[str, Any]]:
        """Our first aiders, and the months since each last took the course. Returns [{name, months_since}]."""
        return staff

    def enrol(name: str, day: Literal["Tuesday", "Friday"]) -> dict[str, Any]:
        """Enrol someone in next week's first-aid course. Returns {seat, message}."""
        seat = staff.index(row_with(staff, name=name)) + 1
        if day == "Tuesday" and name in on_shift:
            return {"seat": None, "message": f"{name} is on shift on Tuesday, so no seat was given."}
        return {"seat": f"{day[:3]}-{seat}", "message": f"{name} is enrolled for {day}."}

    def check(task: Task, turn: int, answer: str) -> str | None:
        seated = [(call.args["name"], call.args["day"]) for call in task.made("enrol") if call.reply["seat"]]
        return _differ(seated, [(name, "Friday" if name in on_shift else "Tuesday") for name in lapsed])

    request = (
        "Everyone whose first-aid course is more than 24 months old has to retake it next week. "
        "Enrol them for Tuesday; Friday is only for those who can't do Tuesday."
    )
    return Task(id, [request], tools_of([list_first_aiders], [enrol]), check)


JOBS = {job.__name__: job for job in (certificates, timesheets, proposals, loans, training)}


def ids() -> list[str]:
    """Any five in a row hold one of each job."""
    return [f"records/{job}/{seed}" for seed in range(SEEDS) for job in JOBS]


def load(id: str) -> Task:
    return JOBS[id.split("/")[1]](id, Random(id))


def _differ(done: Iterable[Hashable], due: Iterable[Hashable]) -> str | None:
    """Counted, so that an effect made twice is wrong."""
    made, wanted = Counter(done), Counter(due)
    return None if made == wanted else f"not done: {list(wanted - made)}; wrongly done: {list(made - wanted)}"


def _omits(answer: str, total: int) -> str | None:
    numbers = re.findall(r"\d+(?:\.\d+)?", re.sub(r"(?<=\d),(?=\d{3})", "", answer))
    return None if total in map(float, numbers) else f"the answer lacks the total, {total}"

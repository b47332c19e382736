"""What every strategy is told about a kind of question. The examples are written for this project."""

from planner_agent.evaluation.questions import Kind
from planner_agent.examples import Example
from planner_agent.plan import Plan, Ref, Subtask
from planner_agent.results import Call, Step

_SHORT = "The final answer is only a few words: a name, a number, a date, yes or no."
INSTRUCTIONS: dict[Kind, str] = {
    "hotpotqa": _SHORT,
    "questions": _SHORT,
    "fever": "Check the claim. The final answer is only SUPPORTS, REFUTES or NOT ENOUGH INFO.",
}


def _search(thought: str, entity: str, seen: str) -> Step:
    return Step(thought=thought, call=Call(name="search", args={"entity": entity}), observation=seen)


def _page(id: str, entity: str | Ref, find: str = "") -> Subtask:
    return Subtask(
        id=id, task=find or f'search(entity="{entity}")', tool="search", args={"entity": entity}, follow_up=bool(find)
    )


def _claim(claim: str, entity: str, seen: str, verdict: str, label: str) -> Example:
    steps = [_search(f"I need the page on {entity}.", entity, seen), Step(thought=verdict)]
    plan = Plan(goal=claim, subtasks=[_page("page", entity)])
    return Example(question=claim, answer=label, steps=steps, reasoning=verdict, plan=plan)


EXAMPLES: dict[Kind, list[Example]] = {
    "hotpotqa": [
        Example(
            question="In which city was the composer of The Four Seasons born?",
            answer="Venice",
            reasoning="The Four Seasons is by Antonio Vivaldi. Vivaldi was born in Venice.",
            steps=[
                _search("I need its composer.", "The Four Seasons", "The Four Seasons is by Antonio Vivaldi."),
                _search("Now I need Vivaldi's birthplace.", "Antonio Vivaldi", "Antonio Vivaldi was a composer."),
                Step(
                    thought="It does not say where he was born.",
                    call=Call(name="lookup", args={"keyword": "born"}),
                    observation="(Result 1 / 1) He was born in Venice.",
                ),
                Step(thought="Vivaldi was born in Venice."),
            ],
            plan=Plan(
                goal="",
                subtasks=[
                    _page("composer", "The Four Seasons", "the composer's name"),
                    _page("city", Ref("composer"), "the city of birth"),
                ],
            ),
        ),
        Example(
            question="Are the Danube and the Mekong both in Europe?",
            answer="no",
            reasoning="The Danube is in Europe. The Mekong is in Asia. So not both are in Europe.",
            steps=[
                _search("I need to know where each is.", "Danube", "The Danube is a river in Europe."),
                _search("The Danube is in Europe. Now the Mekong.", "Mekong", "The Mekong is a river in Asia."),
                Step(thought="The Mekong is in Asia, so not both are in Europe."),
            ],
            plan=Plan(goal="", subtasks=[_page("danube", "Danube"), _page("mekong", "Mekong")]),
        ),
    ],
    "fever": [
        _claim(
            "The Mekong is in Europe.",
            "Mekong",
            "The Mekong is a river in Asia.",
            "The Mekong is in Asia, not in Europe.",
            "REFUTES",
        ),
        _claim(
            "Antonio Vivaldi disliked cats.",
            "Antonio Vivaldi",
            "Antonio Vivaldi was a composer.",
            "Vivaldi was a composer, but nothing tells what he thought of cats.",
            "NOT ENOUGH INFO",
        ),
        _claim(
            "Marie Curie won a Nobel Prize.",
            "Marie Curie",
            "Marie Curie was a physicist who won two Nobel Prizes.",
            "Marie Curie won two Nobel Prizes, so she won one.",
            "SUPPORTS",
        ),
    ],
}

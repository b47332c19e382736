import pytest
from langchain_core.tools import ToolException

from planner_agent import SetupError, create_planner_agent
from planner_agent.testing import ScriptedModel
from planner_agent.tools import skills

SKILL = "---\nname: memo\ndescription: >\n  How we write\n  memos\n---\nStart with the decision. See style.md.\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "memo").mkdir()
    (tmp_path / "memo" / "SKILL.md").write_text(SKILL)
    (tmp_path / "memo" / "style.md").write_text("Short sentences.")
    (tmp_path / "private.txt").write_text("Not part of the skill.")
    return tmp_path


def test_a_skill_is_listed_by_description_and_loaded_on_demand(run, folder):
    model = ScriptedModel(plan='a = load_skill(name="memo").then("Write the memo")\nend')

    run(create_planner_agent(model, [skills(folder)]), {"goal": "g"})

    planner, worker, _ = (call.prompt for call in model.calls)
    assert "memo (How we write memos)" in planner
    assert "Start with" not in planner
    assert "Start with" in worker


def test_only_the_skills_own_files_are_read(folder):
    assert skills(folder).invoke({"name": "memo", "file": "style.md"}) == "Short sentences."
    with pytest.raises(ToolException, match="has no file"):
        skills(folder).invoke({"name": "memo", "file": "../private.txt"})


def test_a_file_saved_on_windows_reads_the_same(folder):
    clean = skills(folder).description
    (folder / "memo" / "SKILL.md").write_text(SKILL, encoding="utf-8-sig", newline="\r\n")

    assert skills(folder).description == clean


def add(folder, place, front, body="Body"):
    (folder / place).mkdir(parents=True, exist_ok=True)
    (folder / place / "SKILL.md").write_text(f"---\n{front}\n---\n{body}", encoding="utf-8")


@pytest.mark.parametrize(
    ("front", "listed"),
    [
        ("description: Use when: a build ends", "s (Use when: a build ends)"),
        ("description: Post to #release, in C#", "s (Post to #release, in C#)"),
        ("description: #1 rule", "s (#1 rule)"),
        ("description: [Beta] *Bold* `code`", "s ([Beta] *Bold* `code`)"),
        ('description: "Ship it" means: deploy', 's ("Ship it" means: deploy)'),
        ('name: no # a note\ndescription: "Say \\"hi\\"" # a note', 'no (Say "hi")'),
        ("description: One\n  two: three\n# a note\nlicense: MIT", "s (One two: three)"),
        ("argument-hint: [a] [b]\nDescription: |\n  One\n\n  two", "s (One two)"),
        ("description: Ours\nmetadata:\n  name: other\n  description: Theirs", "s (Ours)"),
        ('{"name": "memo", "description": "As JSON"}', "memo (As JSON)"),
    ],
)
def test_front_matter_as_people_write_it(tmp_path, front, listed):
    add(tmp_path, "s", front)
    assert skills(tmp_path).description.endswith(f"Skills: {listed}")


def test_a_skill_in_korean_windows_encoding(tmp_path):
    (tmp_path / "SKILL.md").write_text(
        "---\nname: 회의록\ndescription: 회의록 쓰기\n---\n결론부터 씁니다.", encoding="cp949"
    )
    assert skills(tmp_path).invoke({"name": "회의록"}) == "결론부터 씁니다."


def test_a_broken_skill_is_named_and_the_rest_load(folder):
    add(folder, "bad", "name: bad")
    add(folder, "manual", "description: Deploys\ndisable-model-invocation: true")
    (folder / "gone").symlink_to(folder / "absent")
    with pytest.warns(UserWarning, match=r"gone: a broken link\n  bad/SKILL\.md: it must begin"):
        assert skills(folder).description.endswith("Skills: memo (How we write memos)")
    with pytest.raises(SetupError, match=r"SKILL\.md: it must begin"):
        skills(folder / "bad")


def test_a_copy_is_listed_once_and_a_namesake_by_its_folder(tmp_path):
    for place, body in {"deploy": "Ours", "copy/deploy": "Ours", "team/deploy": "Theirs"}.items():
        add(tmp_path, place, "description: Ship", body)
    tool = skills(tmp_path)
    assert tool.description.endswith("Skills: deploy (Ship); team/deploy (Ship)")
    assert [tool.invoke({"name": name}) for name in ("deploy", "team/deploy")] == ["Ours", "Theirs"]


@pytest.mark.parametrize("linked", ["memo", "memo/SKILL.md"])
def test_a_linked_skill_loads_with_its_files(folder, linked):
    mine = folder / "mine"
    (mine / linked).parent.mkdir(parents=True)
    (mine / linked).symlink_to(folder / linked)
    (mine / "loop").symlink_to(mine)
    (folder / "memo" / "out.txt").symlink_to(folder / "private.txt")
    tool = skills(mine)
    assert tool.invoke({"name": "memo"}).startswith("Start with")
    assert tool.invoke({"name": "memo", "file": "./style.md#tone"}) == "Short sentences."
    for file in ("out.txt", "../private.txt", str(folder / "private.txt"), "\0"):
        with pytest.raises(ToolException, match="has no file"):
            tool.invoke({"name": "memo", "file": file})


def test_hundreds_of_skills_are_searched_and_not_listed(run, folder):
    for n in range(600):
        add(folder, f"chore-{n}", f"description: Chore {n}. {'Use it with care. ' * 10}")
    tool = skills(folder)
    model = ScriptedModel(plan='a = load_skill(query="writing memos")\nb = load_skill(name="memo")\nend')

    results = run(create_planner_agent(model, [tool]), {"goal": "g"})["results"]

    assert len(tool.description) < 300
    assert results["a"].output == "memo (How we write memos)"
    assert results["b"].output.startswith("Start with")

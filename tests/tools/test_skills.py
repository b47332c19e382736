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


@pytest.mark.parametrize("text", ["No front matter", "---\ndescription: a: b: c\n---\n"])
def test_a_broken_skill_is_named(folder, text):
    (folder / "memo" / "SKILL.md").write_text(text)

    with pytest.raises(SetupError, match=r"SKILL\.md"):
        skills(folder)

import json
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.tools import ToolException

from planner_agent.errors import SetupError
from planner_agent.tools import calculator, search_documents
from tests.support.paths import DATA

NOTES = {
    "parks.md": "# Parks\n\nThe river park closes at dusk.\n\n## Fees\n\nEntry costs 3 euros.\n",
    "trips/museum.txt": "The museum by the river opens at nine. The museum has a café.\n",
    "날씨.md": "토요일에는 서울에 비가 옵니다.\n",
    "나들이.md": "국립중앙박물관은 용산구에 있습니다. KTX로 가세요.\n",
    "tokyo.md": "東京の天気は晴れです。\n",
}
TWO_WIKI = DATA / "2wiki.jsonl"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


@pytest.fixture
def search(tmp_path):
    return search_documents(write(tmp_path, NOTES))


async def test_ranks_passages_and_names_their_source(search):
    assert search.invoke({"query": "river museums"}) == (
        "[trips/museum.txt] The museum by the river opens at nine. The museum has a café.\n\n"
        "[parks.md > Parks] The river park closes at dusk."
    )
    assert await search.ainvoke({"query": "FEE"}) == "[parks.md > Parks > Fees] Entry costs 3 euros."


def test_headings_label_passages_but_comments_in_code_do_not(tmp_path):
    write(tmp_path, {"a.md": "# Guide\n\n## Setup\n```\n# install\n```\n## Later\n"})
    search = search_documents(tmp_path)
    assert search.invoke("install") == "[a.md > Guide > Setup] ```\n# install\n```"
    assert search.invoke("later") == "[a.md > Guide > Later] "
    assert search.invoke("guide").count("[a.md") == 2


def test_both_tools_are_read_only(search):
    assert (search.name, list(search.args)) == ("search", ["query"])
    assert (calculator.name, list(calculator.args)) == ("calculator", ["expression"])
    assert search.metadata == calculator.metadata == {"read_only": True}


@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize(
    ("query", "source"),
    [
        ("서울의", "날씨.md"),
        ("비", "날씨.md"),
        ("비는", "날씨.md"),
        ("날씨를", "날씨.md"),
        ("박물관이 어디에 있나요?", "나들이.md"),
        ("용산", "나들이.md"),
        ("ktx는", "나들이.md"),
        ("天気", "tokyo.md"),
        ("cafe", "trips/museum.txt"),
    ],
)
def test_finds_korean_and_other_scripts(tmp_path, form, query, source):
    files = {unicodedata.normalize(form, k): unicodedata.normalize(form, v) for k, v in NOTES.items()}
    search = search_documents(write(tmp_path, files))
    for spelling in "NFC", "NFD":
        assert search.invoke(unicodedata.normalize(spelling, query)).startswith(f"[{source}]")


@pytest.mark.parametrize("query", ["Where is the zebra?", "부산에서", "", '"*', "zebra NOT (x:y", "\0"])
def test_no_match_says_so(search, query):
    assert search.invoke(query) == f'No passage matches "{query}".'


def test_queries_stay_text(search):
    assert search.invoke('dusk NOT "river') == search.invoke("dusk river")
    with pytest.raises(ToolException, match="few keywords"):
        search.invoke("river " * 1000)


def test_files_as_windows_saves_them(tmp_path):
    saved = "\ufeff" + NOTES["parks.md"].replace("\n", "\r\n")
    search = search_documents(write(tmp_path, {"PARKS.MD": saved}))
    assert search.invoke("dusk") == "[PARKS.MD > Parks] The river park closes at dusk."


@pytest.mark.parametrize("filler", ["Some words. ", "word ", "x", "\n", "line\n"])
def test_long_files_give_short_passages(tmp_path, filler):
    write(tmp_path, {"a.txt": f"{filler * 999} needle {filler * 999}"})
    found = search_documents(tmp_path, passage_chars=100).invoke("needle")
    assert "needle" in found
    assert len(found.removeprefix("[a.txt] ")) <= 100


def test_reads_only_visible_documents_inside_the_folder(tmp_path):
    others = ["docs/.git/a.md", "docs/.b.md", "docs/c.py", "outside/d.md"]
    write(tmp_path, {"docs/ok.md": "secret"} | dict.fromkeys(others, "secret"))
    (tmp_path / "docs/file.md").symlink_to(tmp_path / "outside/d.md")
    (tmp_path / "docs/folder").symlink_to(tmp_path / "outside")
    (tmp_path / "docs/broken.md").symlink_to(tmp_path / "gone")
    with pytest.warns(UserWarning, match="file.md, folder: a link that leads out"):
        assert search_documents(tmp_path / "docs", max_results=9).invoke("secret") == "[ok.md] secret"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no folder at"),
        (
            {"docs/a.hwp": "text", "docs/b.md": " \n"},
            r"Nothing to search.*\n  a\.hwp: not a supported.*\n  b\.md: no text",
        ),
    ],
)
def test_a_bad_folder_is_a_setup_error(tmp_path, files, message):
    with pytest.raises(SetupError, match=message):
        search_documents(write(tmp_path, files) / "docs")


def test_many_threads_get_their_own_results(search):
    queries = ["river", "서울", "fees", "zebra"] * 50
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(search.invoke, queries)) == [search.invoke(query) for query in queries]


@pytest.mark.skipif(not TWO_WIKI.exists(), reason="needs the 2WikiMultihopQA sample")
def test_finds_the_answers_to_single_hops(tmp_path):
    rows = [json.loads(line) for line in TWO_WIKI.read_text(encoding="utf-8").splitlines()]
    pages = {page["title"]: " ".join(page["sentences"]) for row in rows for page in row["paragraphs"]}
    write(tmp_path, {f"{i}.md": f"# {title}\n{text}" for i, (title, text) in enumerate(pages.items())})
    search = search_documents(tmp_path)
    steps = [step for row in rows for step in row["steps"] if not step["depends_on"]]
    found = sum(step["answer"] in search.invoke(f"{step['subject']} {step['relation']}") for step in steps)
    assert found / len(steps) > 0.9

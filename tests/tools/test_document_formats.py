"""Document search over the files of an office."""

import datetime
import json
import os
import subprocess
import sys
import zipfile

import pytest

from planner_agent import create_planner_agent
from planner_agent.testing import ScriptedModel
from planner_agent.tools import search_documents
from tests.tools.test_documents import write

pytest.importorskip("markitdown")
WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"


def found(folder, query, **options):
    return search_documents(folder, max_results=1, **options).invoke(query)


def pdf(path, text):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    figure.text(0.1, 0.5, text)
    figure.savefig(path)


def docx(path, text, rows=()):
    def paragraph(words):
        return f"<w:p><w:r><w:t>{words}</w:t></w:r></w:p>"

    table = "".join(f"<w:tr>{''.join(f'<w:tc>{paragraph(cell)}</w:tc>' for cell in row)}</w:tr>" for row in rows)
    body = paragraph(text) + (f"<w:tbl>{table}</w:tbl>" if rows else "")
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("word/document.xml", f'<w:document xmlns:w="{WORD}"><w:body>{body}</w:body></w:document>')


def pptx(path, text):
    from pptx import Presentation

    deck = Presentation()
    deck.slides.add_slide(deck.slide_layouts[1]).placeholders[1].text = text
    deck.save(path)


def xlsx(path, *rows):
    from openpyxl import Workbook

    book = Workbook()
    sheet = book.create_sheet("Staff")
    for row in rows:
        sheet.append(row)
    sheet["F3"].number_format = "0%"
    book.save(path)


@pytest.mark.parametrize(
    ("make", "text"), [(pdf, "Leave is 15 days."), (docx, "Leave: 연차는 15일, a_b."), (pptx, "Leave: 연차는 15일.")]
)
def test_office_files(tmp_path, make, text):
    name = f"rules.{make.__name__}"
    make(tmp_path / name, text)
    passage = found(tmp_path, "leave")
    assert passage.startswith(f"[{name}") and passage.endswith(text)


def test_a_workbooks_values_stay_as_they_are(tmp_path):
    header = ["zip", "days", "country", "total", "since", "share"]
    row = ["00123", 15, "NA", 123456789012.25, datetime.date(2026, 1, 2), 0.07]
    xlsx(tmp_path / "a.xlsx", ["Our staff"], header, row, ["04524", None, "KR"])
    assert found(tmp_path, "00123").splitlines() == [
        "[a.xlsx > Staff] Our staff",
        "| zip | days | country | total | since | share |",
        "| 00123 | 15 | NA | 123456789012.25 | 2026-01-02 | 7% |",
        "| 04524 |  | KR |  |  |  |",
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp949", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text", "passage"),
    [
        ("a.txt", "연차 휴가는 15일입니다.", "[a.txt] 연차 휴가는 15일입니다."),
        ("a.csv", '종류,일수\r\n\r\n연차 휴가,"1,5"\r\n', "[a.csv] | 종류 | 일수 |\n| 연차 휴가 | 1,5 |"),
        ("a.csv", "종류;일수;\n연차 휴가;1,5;\n;;\n", "[a.csv] | 종류 | 일수 |\n| 연차 휴가 | 1,5 |"),
        ("a.tsv", "종류\t일수\n연차 휴가\t1,5", "[a.tsv] | 종류 | 일수 |\n| 연차 휴가 | 1,5 |"),
        ("a.json", json.dumps([{"종류": "휴가"}, {"a": 1}], indent=2), '[a.json] [ { "종류": "휴가" },\n{ "a": 1 } ]'),
        (
            "a.HTM",
            "<title>사내 규정</title><body><script>go()</script><p>연차&nbsp;휴가는 15일</p></body>",
            "[a.HTM > 사내 규정] 연차\xa0휴가는 15일",
        ),
    ],
)
def test_text_formats_in_each_encoding(tmp_path, name, text, passage, encoding):
    assert found(write(tmp_path, {name: text.encode(encoding)}), "휴가") == passage


@pytest.mark.parametrize("name", ["a.csv", "a.docx"])
def test_a_row_far_down_a_table_comes_with_its_header(tmp_path, name):
    rows = [["name", "days"], *([f"Dr. P{n}", str(n)] for n in range(200))]
    if name == "a.docx":
        docx(tmp_path / name, "Leave", rows)
    else:
        write(tmp_path, {name: "\n".join(["sep=,", "Leave", "# Saved: today", *map(",".join, rows)])})
    assert found(tmp_path, "P150", passage_chars=40) == f"[{name}] | name | days |\n| Dr. P150 | 150 |"


def test_what_is_skipped_is_named_to_the_user_and_the_model(run, tmp_path):
    files = {"a.md": "Parking is free.", "salary.hwp": "x", "b.docx": "x", "c.txt": bytes(range(32)), "~$b.docx": "x"}
    pdf(write(tmp_path, files) / "scan.pdf", "")
    with pytest.warns(UserWarning) as warned:
        search = search_documents(tmp_path)
    model = ScriptedModel(plan='a = search(query="parking salary")\nb = search(query="zebra")\nend')

    results = run(create_planner_agent(model, [search]), {"goal": "g"})["results"]

    reasons = ["b.docx: damaged", "c.txt: it is not text", "salary.hwp: not a supported", "scan.pdf: no text"]
    lines = str(warned.pop(UserWarning).message).splitlines()[1:]
    assert all(line.strip().startswith(reason) for line, reason in zip(lines, reasons, strict=True))
    unread = "Not searched, since they could not be read:"
    assert f"{unread} b.docx, c.txt, salary.hwp, scan.pdf." in model.calls[0].prompt
    assert results["a"].output == f"[a.md] Parking is free.\n\n{unread} salary.hwp."
    assert results["b"].output == f'No passage matches "zebra".\n\n{unread} b.docx, c.txt, salary.hwp, scan.pdf.'


def test_without_the_extra_the_warning_names_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "markitdown.converters", None)
    with pytest.warns(UserWarning, match="a.pdf: this format needs the `documents` extra"):
        assert found(write(tmp_path, {"a.pdf": "x", "b.csv": "kind\nleave"}), "leave").endswith("| leave |")


def test_a_huge_file_is_not_opened(tmp_path):
    os.truncate(write(tmp_path, {"a.md": "Hi", "b.csv": ""}) / "b.csv", 100_000_001)
    with pytest.warns(UserWarning, match="b.csv: larger than 100 MB"):
        search_documents(tmp_path)


def test_converting_opens_no_connection(tmp_path):
    write(tmp_path, {"a.html": '<img src="http://127.0.0.1:9/a.png"><p>Leave</p>'})
    docx(tmp_path / "a.docx", "Leave")
    program = """
import os, sys
from planner_agent.tools import search_documents
def watch(event, args):
    if event in ("socket.connect", "socket.getaddrinfo"):
        os._exit(3)
    if event == "import" and args[0] == "onnxruntime" and os.environ.get("ORT_DISABLE_TELEMETRY") != "1":
        os._exit(4)
sys.addaudithook(watch)
assert search_documents(sys.argv[1]).invoke("leave").count("Leave") == 2
"""
    env = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    subprocess.run([sys.executable, "-c", program, tmp_path], env=env, check=True)


@pytest.mark.parametrize("top", ["Saved,today\nname,kind,days", "Who,,How long\nname,kind,days", ",kind,days"])
def test_the_header_is_told_from_the_rows_above_it(tmp_path, top):
    write(tmp_path, {"a.csv": "\n".join([top, *(f"P{n},paid,{n}" for n in range(50))])})
    assert found(tmp_path, "P40", passage_chars=45).endswith("| kind | days |\n| P40 | paid | 40 |")

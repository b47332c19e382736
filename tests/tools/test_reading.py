"""Text in the encodings that editors and spreadsheets save."""

import pytest

from planner_agent import SetupError
from planner_agent.reading import read_text

KOREAN = [
    "서울",
    "수도는?,서울",
    "연차 휴가는 15일입니다.",
    "똠방각하",
    "Python 설치",
    "name,city,total\n김철수,Seoul,1\n이영희,Busan,2\n",
    "The leave policy applies to all staff who have worked here for one year. Ask 인사팀 or 김철수 for details.\n" * 3,
    "question,answer\n누구?,이순신\n",
]
WESTERN = ["Café", "We don’t close.", "“Hi”\n", "€5", "Größe", "ação", "naïve", "20°C", "question,answer\nOù?,Genève\n"]
CASES = [
    *((text, "cp949") for text in KOREAN),
    *((text, "cp1252") for text in WESTERN),
    *((text, encoding) for text in [*KOREAN, *WESTERN, ""] for encoding in ("utf-8", "utf-8-sig", "utf-16")),
    ("question,answer\n수도는?,서울\n", "utf-16-le"),
    ("question,answer\n수도는?,서울\n", "utf-16-be"),
    ("東京の天気は晴れです。", "cp932"),
    ("北京是中国的首都，也是一座历史名城。", "gbk"),
]


@pytest.mark.parametrize(("text", "encoding"), CASES)
def test_short_files_are_read_as_they_were_written(tmp_path, text, encoding):
    (tmp_path / "a").write_text(text, encoding=encoding, newline="\r\n")
    assert read_text(tmp_path / "a") == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_come_late(tmp_path, encoding):
    text = "plain words\n" * 50_000 + "Café\n"
    (tmp_path / "a").write_text(text, encoding=encoding)
    assert read_text(tmp_path / "a") == text


@pytest.mark.parametrize("data", [bytes(range(256)), b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "서울".encode("utf-16")[:-1]])
def test_what_is_not_text_is_refused_by_name(tmp_path, data):
    (tmp_path / "a.txt").write_bytes(data)
    with pytest.raises(SetupError, match=r"a\.txt is not text"):
        read_text(tmp_path / "a.txt")

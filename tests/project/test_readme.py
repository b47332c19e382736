"""The README's example names a hosted model, so here that name leads to a scripted server."""

import re

from tests.support.loopback import KEY, Loopback
from tests.support.paths import ROOT


def test_the_first_example_runs(monkeypatch, capsys):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    plan = 'days = forecast(city=item).each(["서울", "부산"])\nend'
    with Loopback(planner=plan, responder="둘 다 비가 옵니다.") as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        exec(re.search(r"```python no-run\n(.*?)```", readme, re.S)[1], {"__name__": "readme"})

    assert capsys.readouterr().out == "둘 다 비가 옵니다.\n"
    assert server.asked("responder")[0].text.count("Rain all Saturday") == 2

"""The README's examples, on scripted models. Where one names a hosted model, that name leads to a scripted server."""

import re
import runpy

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


def test_the_pictured_plan_runs_in_one_model_call():
    result = runpy.run_path(str(ROOT / "docs" / "images" / "shoot.py"))["readme_run"]()

    assert result["answer"] == "I refunded $325.50 in all."
    assert result["usage"].calls == 1

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.tools import ToolException

from planner_agent.tools import calculator


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("(2 + 3) * sqrt(16)", 20),
        ("1 + 2^3", 9),
        (" 6 × 7 ÷ 4 − 1\r\n", 9.5),
        ("0.1 + 0.2", 0.3),
        ("0.1 + 0.2 == 0.3", True),
        ("1921 > 1934", False),
        ("2 ** 100", 1267650600228229401496703205376),
        ("2 ** -1", 0.5),
        ("17 // 5 + 17 % 5", 5),
        ("round(math.pi, 2)", 3.14),
        ("max(100, 250) + min([3, 4]) + mean(1, 2) + sum([1, 2])", 257.5),
        ("factorial(5) / comb(5, 2)", 12),
        ("+".join(["1"] * 150), 150),
    ],
)
async def test_calculates(expression, expected):
    for result in calculator.invoke(expression), await calculator.ainvoke({"expression": expression}):
        assert result == expected
        assert type(result) is type(expected)


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("1 / 0", "divides by zero"),
        ("sqrt(-1)", "domain|nonnegative"),
        ("(-8) ** 0.5", "domain"),
        ("9 ** 9 ** 9", "too large"),
        ("pow(9, 10**10)", "too large"),
        ("10**999 * 10**999", "too large"),
        ("1e308 * 10", "too large"),
        ("round(5, -10**9)", "too large"),
        ("factorial(10**9)", "up to 10000"),
        ("-" * 1500 + "1", "nests"),
        ("(" * 900 + "1" + ")" * 900, "nest"),
        ("1+" * 5000 + "1", "longer than"),
        ("", "not an arithmetic expression"),
        ("3²", "not an arithmetic expression"),
        ("price * 2", "'price' is not known"),
        ("open('notes.txt')", "'open' is not known"),
        ("(1).real", "only numbers"),
        ("'a' * 9", "only numbers"),
        ("[1] * 9", "only numbers"),
        ("1 << 9", "only numbers"),
        ("50% + 10", "remainder"),
        ("max(1,200, 900)", "thousands"),
        ("2 #1", "'#'"),
    ],
)
def test_refuses_with_the_reason(expression, reason):
    with pytest.raises(ToolException, match=reason):
        calculator.invoke(expression)


ATOMS = st.sampled_from(["0", "1", "-1", "0.5", "99", "1e308", "10**999", "pi", "[]"])
FORMS = "{}+{} {}*{} {}/{} {}//{} {}**{} {}<{} round({},{}) comb({},{}) log({},{}) mean({},{}) median({})"


def combine(parts):
    return st.builds(lambda form, a, b: f"({form.format(a, b)})", st.sampled_from(FORMS.split()), parts, parts)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.recursive(ATOMS, combine, max_leaves=6) | st.text(max_size=10))
def test_any_input_gives_a_real_number_or_a_tool_error(expression):
    try:
        result = calculator.invoke(expression)
    except ToolException as error:
        assert str(error).startswith("Cannot calculate")
    else:
        assert isinstance(result, int | float)
        assert abs(result) < 10**1000

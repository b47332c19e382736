"""Replies that are JSON in a string."""

import pytest

REPLIES = {
    "order": '{"id": 7,  "tags": ["x-ray"]}',
    "ids": "[3, 1, 2]",
    "file": "[\n  1.10\n]\n",
    "replies": ['{"id": 1, "note": "a b"}', None, '{"id":  2}'],
    "texts": ["[1]", "[2] Smith", "plain"],
    "mixed": ['{"id": 1}', "Not found"],
}
ORDER, FILE, (FIRST, _, SECOND) = REPLIES["order"], REPLIES["file"], REPLIES["replies"]


@pytest.mark.parametrize(
    "cases",
    [
        pytest.param(
            {
                "order.id + order['id'] + order.get('id')": 21,
                "sorted(ids), sum(ids), len(ids), ids[:1], 3 in ids, ids + ids": (
                    ([1, 2, 3], 6, 3, [3], True, [3, 1, 2, 3, 1, 2])
                ),
                "'id' in order, 'absent' in order, {**order}['id']": (True, False, 7),
                "[r for r in replies if r and r.id > 1]": [{"id": 2}],
                "json.loads(file)": [1.1],
                "order['tags'].pop(), 1": ("x-ray", 1),
            },
            id="looked into",
        ),
        pytest.param(
            {
                "[{'body': r} for r in replies if r]": [{"body": FIRST}, {"body": SECOND}],
                "[r for r in replies if r and json.loads(r)['id'] > 1]": [SECOND],
                "file if 1 else 0, replies[-1:], json.dumps({'a': file})": (
                    FILE,
                    [SECOND],
                    '{"a": "[\\n  1.10\\n]\\n"}',
                ),
            },
            id="passed on",
        ),
        pytest.param(
            {
                "[r.split()[0] for r in replies if r]": ['{"id":'] * 2,
                r"[re.findall(r'\d', r) for r in replies if r]": [["1"], ["2"]],
                "f'{order}', '>' + file, '%s' % ids, len(str(file))": (ORDER, f">{FILE}", "[3, 1, 2]", len(FILE)),
                "'|'.join(r for r in replies if r), order[:2]": (f"{FIRST}|{SECOND}", '{"'),
                "'x' in order and order.count('x') and order.upper()[2]": "I",
                "[r for r in replies if isinstance(r, str)], ids == '[3, 1, 2]'": ([FIRST, SECOND], True),
                "[(len(t), t[0]) for t in texts]": [(3, "["), (9, "["), (5, "p")],
            },
            id="as text",
        ),
        pytest.param(
            {
                "len({r for r in replies})": 3,
                "Counter(order.tags).most_common(), dict(a=1, b=2).most_common(1)": ([("x-ray", 1)], [("b", 2)]),
                "[r['id'] for r in mixed if r.startswith('{')]": [1],
                "[(r.id, r.count(' ')) for r in replies if r]": [(1, 4), (2, 2)],
                "copy = order\ncopy['id'] = 8\ncopy": {"id": 8, "tags": ["x-ray"]},
                "copy = ids\ncopy.append(4)\ncopy": [3, 1, 2, 4],
            },
            id="both",
        ),
    ],
)
def test_a_reply_is_data_only_where_the_code_looks_into_it(value, cases):
    assert {code: value(code, **REPLIES) for code in cases} == cases


@pytest.mark.parametrize("code", ["'x' in order", "len(order)", "len(file)", "file[:3]", "file + file"])
def test_code_that_could_mean_either_is_told_how_to_say_which(error, code):
    assert "`str(x)` for its text or `json.loads(x)` for its data" in error(code, **REPLIES)

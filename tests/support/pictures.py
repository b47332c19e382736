"""Reading geometry back from an SVG, and text that is awkward to draw."""

import re
from itertools import combinations

AWKWARD = [
    "<script>alert(1)</script>",
    '"] --> x["y',
    "</text></svg> &amp; ]]> <!--",
    "two\nlines %% {{x}} $x$ `y` #35;",
    "\x1b[2J\x00\u202e\ud800",
]


def marked(root, name):
    return [element for element in root.iter() if name in element.get("class", "").split()]


def numbers(text):
    return [float(number) for number in re.findall(r"-?[\d.]+", text)]


def boxes(root):
    found = {}
    for card in marked(root, "card"):
        frame = marked(card, "tint")[0]
        x, y = numbers(card.get("transform"))
        found[card.get("data-id")] = (x, y, x + float(frame.get("width")), y + float(frame.get("height")))
    return found


def samples(edge):
    (_, start), *parts = re.findall(r"([MLC])([^MLC]+)", marked(edge, "line")[0].get("d"))
    here = complex(*numbers(start))
    yield here
    for command, text in parts:
        values = numbers(text)
        points = [complex(x, y) for x, y in zip(values[::2], values[1::2], strict=True)]
        a, b, end = points if command == "C" else (here, points[0], points[0])
        steps = 2 + int(abs(end - here) / 12)
        for t in (step / steps for step in range(1, steps + 1)):
            yield (1 - t) ** 3 * here + 3 * t * (1 - t) ** 2 * a + 3 * t**2 * (1 - t) * b + t**3 * end
        here = end


def inside(point, box, margin):
    return box[0] - margin < point.real < box[2] + margin and box[1] - margin < point.imag < box[3] + margin


def assert_tidy(root):
    cards = boxes(root)
    for a, b in combinations(cards.values(), 2):
        assert a[2] < b[0] or b[2] < a[0] or a[3] < b[1] or b[3] < a[1]
    page = (-20, -20, float(root.get("width")) - 20, float(root.get("height")) - 20)
    assert all(inside(complex(*box[:2]), page, 0) and inside(complex(*box[2:]), page, 0) for box in cards.values())
    for edge in marked(root, "edge"):
        if (source := edge.get("data-from")) != (target := edge.get("data-to")):
            points = list(samples(edge))
            assert inside(points[0], cards[source], 1)
            assert inside(points[-1], cards[target], 9)
            assert all(inside(point, page, 0) for point in points)
            for id in cards.keys() - {source, target}:
                assert not any(inside(point, cards[id], 3) for point in points), (source, target, id)

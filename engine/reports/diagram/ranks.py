"""Place boxes in ranks from top to bottom, with grandalf.

Its time grows faster than a graph does. So a graph is cut into bands where one box carries all of
it, and a band that repeats is laid out once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate, pairwise
from types import SimpleNamespace

Point = tuple[float, float]
Link = tuple[int, int]

GAP_X, GAP_Y = 26, 26
LONGEST_LINK = 16
"""In ranks. A longer one goes round the side."""
MOST_IN_BAND = 300
"""Boxes, and the bends of links between them."""


@dataclass
class Placing:
    centres: list[Point]
    routes: dict[Link, list[Point]] = field(default_factory=dict)
    """The points between a link's ends."""


def place(sizes: Sequence[Point], links: Sequence[Link]) -> Placing:
    """`sizes` are widths and heights. A link goes from an earlier box to a later one.

    The first box has the top rank to itself.
    """
    ranks, readers = [0] + [1] * (len(sizes) - 1), dict[int, list[int]]()
    for a, b in sorted(links, key=lambda link: link[1]):
        ranks[b] = max(ranks[b], ranks[a] + 1)
        readers.setdefault(a, []).append(b)
    for box in readers.keys() - {0, *(b for _, b in links)}:  # Weights go beside their layer.
        ranks[box] = min(ranks[reader] for reader in readers[box]) - 1
    rows: list[list[int]] = [[] for _ in range(max(ranks) + 1)]
    for box, rank in enumerate(ranks):
        rows[rank].append(box)
    leaving: list[list[Link]] = [[] for _ in rows]
    for a, b in links:
        if ranks[b] - ranks[a] <= LONGEST_LINK:
            leaving[ranks[a]].append((a, b))
    heights = [max(sizes[box][1] for box in row) for row in rows]
    tops = [0.0, *accumulate(height + GAP_Y for height in heights)]
    xs, routes = dict[int, float](), dict[Link, list[Point]]()
    for first, last in _bands(rows, leaving, ranks):
        boxes = [box for row in rows[first : last + 1] for box in row]
        local = {box: n for n, box in enumerate(boxes)}
        inner = [link for row in leaving[first:last] for link in row if link[1] in local]
        found, bends = _band(
            tuple((sizes[box][0], ranks[box] - first) for box in boxes),
            tuple((local[a], local[b]) for a, b in inner),
        )
        shift = xs[boxes[0]] - found[0] if boxes[0] in xs else -(min(found) + max(found)) / 2
        xs |= {box: x + shift for box, x in zip(boxes, found, strict=True)}
        for link, between in zip(inner, bends, strict=True):
            passed = enumerate(between, ranks[link[0]] + 1)
            routes[link] = [(x + shift, tops[r] + y) for r, x in passed for y in (0, heights[r])]
    edges = [max(xs[box] + sizes[box][0] / 2 for box in row) for row in rows]
    for n, (a, b) in enumerate(link for link in links if link not in routes):
        passed_over = edges[ranks[a] + 1 : ranks[b]]
        x = max(passed_over, default=0) + 14 + 7 * (n % 8)
        routes[a, b] = [(x, tops[ranks[a] + 1]), (x, tops[ranks[b]] - GAP_Y)] * bool(passed_over)
    middles = [(xs[box], tops[rank] + heights[rank] / 2) for box, rank in enumerate(ranks)]
    return Placing(middles, routes)


def _bands(rows: list[list[int]], leaving: list[list[Link]], ranks: list[int]) -> Iterator[Link]:
    """First and last ranks. Two bands share the rank at which they meet if it has one box."""
    first, load, open_links = 0, 0, list[Link]()
    for rank, row in enumerate(rows):
        open_links = [link for link in open_links if ranks[link[1]] > rank]
        load += len(row) + len(open_links)
        is_waist = len(row) == 1 and not open_links
        if rank == len(rows) - 1 or (rank > first and (is_waist or load > MOST_IN_BAND)):
            yield first, rank
            first, load = rank + (len(row) > 1), 0
        open_links += leaving[rank]


@lru_cache(maxsize=4096)
def _band(
    boxes: tuple[tuple[float, int], ...], links: tuple[Link, ...]
) -> tuple[list[float], list[list[float]]]:
    """From widths and ranks: each box's middle, and where each link crosses the ranks between."""
    from grandalf.graphs import Edge, Vertex, graph_core
    from grandalf.layouts import SugiyamaLayout

    if len({rank for _, rank in boxes}) == len(boxes) == len(links) + 1 <= 2:
        return [0.0] * len(boxes), [[] for _ in links]

    def vertex(width: float) -> Vertex:
        made = Vertex()
        made.view = SimpleNamespace(w=width, h=1)
        return made

    vertices = [vertex(width) for width, _ in boxes]
    edges = [Edge(vertices[a], vertices[b]) for a, b in links]
    # It takes a connected graph and finds the ranks itself, so loose boxes hang from a spine.
    held = {b for a, b in links if boxes[b][1] == boxes[a][1] + 1}
    loose = [n for n in range(len(boxes)) if n not in held]
    spine = [vertex(0) for _ in range(max(boxes[n][1] for n in loose) + 1)]
    props = [Edge(spine[boxes[n][1]], vertices[n]) for n in loose]
    props += map(Edge, spine, spine[1:])
    layout = SugiyamaLayout(graph_core(vertices + spine, edges + props))
    layout.xspace, layout.dw = GAP_X, 0
    layout.init_all(roots=spine[:1], inverted_edges=[])
    layout.draw()
    for rank in layout.layers:  # Where two of its groups meet, it may let them overlap.
        for left, right in pairwise(each.view for each in rank):
            right.xy = max(right.xy[0], left.xy[0] + (left.w + right.w + GAP_X) / 2), 0
    bends = [
        [bend.view.xy[0] for _, bend in sorted(layout.ctrls.get(edge, {}).items())[1:-1]]
        for edge in edges
    ]
    return [each.view.xy[0] for each in vertices], bends

"""Place boxes in ranks from top to bottom, with grandalf.

grandalf's time grows faster than a graph's size. So a graph is cut into bands of ranks at the boxes
through which everything passes, and a band that repeats is laid out only once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise
from types import SimpleNamespace

Point = tuple[float, float]
Link = tuple[int, int]

GAP_X = 26
GAP_Y = 24
_MAX_LINK_RANKS = 16
"""A link that spans more ranks than this is routed around the right side."""
_MAX_BAND_SIZE = 300
"""The largest number of boxes, and of bends in the links between them, in one band."""
# Links around the side are spread over several lanes, so that they can be told apart.
_SIDE_MARGIN = 14
_SIDE_LANE_WIDTH = 7
_SIDE_LANES = 8


@dataclass
class Placement:
    centres: list[Point]
    routes: dict[Link, list[Point]]
    """The points through which each link passes between its ends."""


def place(sizes: Sequence[Point], links: Sequence[Link]) -> Placement:
    """Place boxes of these widths and heights. A link goes from an earlier box to a later one.

    The first box has the top rank to itself.
    """
    ranks = _ranks(len(sizes), links)
    rows: list[list[int]] = [[] for _ in range(max(ranks) + 1)]
    for box, rank in enumerate(ranks):
        rows[rank].append(box)
    short_links_from: list[list[Link]] = [[] for _ in rows]
    for a, b in links:
        if ranks[b] - ranks[a] <= _MAX_LINK_RANKS:
            short_links_from[ranks[a]].append((a, b))
    heights = [max(sizes[box][1] for box in row) for row in rows]
    tops = [0.0, *accumulate(height + GAP_Y for height in heights)]

    xs: dict[int, float] = {}
    routes: dict[Link, list[Point]] = {}
    for first, last in _bands(rows, short_links_from, ranks):
        boxes = [box for row in rows[first : last + 1] for box in row]
        numbers = {box: number for number, box in enumerate(boxes)}
        inner = [link for row in short_links_from[first:last] for link in row if link[1] in numbers]
        band_xs, bends = _lay_out_band(
            tuple((sizes[box][0], ranks[box] - first) for box in boxes),
            tuple((numbers[a], numbers[b]) for a, b in inner),
        )
        # A band that shares its first box with the band above is aligned there. Others are centred.
        centring = -(min(band_xs) + max(band_xs)) / 2
        shift = xs[boxes[0]] - band_xs[0] if boxes[0] in xs else centring
        xs |= {box: x + shift for box, x in zip(boxes, band_xs, strict=True)}
        for link, bend_xs in zip(inner, bends, strict=True):
            routes[link] = []
            for rank, x in enumerate(bend_xs, ranks[link[0]] + 1):
                routes[link] += [(x + shift, tops[rank]), (x + shift, tops[rank] + heights[rank])]

    right_edges = [max(xs[box] + sizes[box][0] / 2 for box in row) for row in rows]
    for number, (a, b) in enumerate(link for link in links if link not in routes):
        routes[a, b] = []
        passed_edges = right_edges[ranks[a] + 1 : ranks[b]]
        if passed_edges:
            x = max(passed_edges) + _SIDE_MARGIN + _SIDE_LANE_WIDTH * (number % _SIDE_LANES)
            routes[a, b] = [(x, tops[ranks[a] + 1]), (x, tops[ranks[b]] - GAP_Y)]
    centres = [(xs[box], tops[rank] + heights[rank] / 2) for box, rank in enumerate(ranks)]
    return Placement(centres, routes)


def _ranks(box_count: int, links: Sequence[Link]) -> list[int]:
    """Return each box's rank, which is one below the lowest box that it reads."""
    ranks = [0] + [1] * (box_count - 1)
    readers: dict[int, list[int]] = {}
    for a, b in sorted(links, key=lambda link: link[1]):
        ranks[b] = max(ranks[b], ranks[a] + 1)
        readers.setdefault(a, []).append(b)
    # A box that reads nothing, such as a weight, goes just above its first reader.
    for box in readers.keys() - {0, *(b for _, b in links)}:
        ranks[box] = min(ranks[reader] for reader in readers[box]) - 1
    return ranks


def _bands(
    rows: list[list[int]], links_from: list[list[Link]], ranks: list[int]
) -> Iterator[tuple[int, int]]:
    """Yield the first and last rank of each band. Two bands share a rank that has only one box."""
    first = 0
    size = 0
    passing: list[Link] = []
    for rank, row in enumerate(rows):
        passing = [link for link in passing if ranks[link[1]] > rank]
        size += len(row) + len(passing)
        is_bottleneck = len(row) == 1 and not passing
        if rank == len(rows) - 1 or (rank > first and (is_bottleneck or size > _MAX_BAND_SIZE)):
            yield first, rank
            first = rank if len(row) == 1 else rank + 1
            size = 0
        passing += links_from[rank]


@lru_cache(maxsize=4096)
def _lay_out_band(
    boxes: tuple[tuple[float, int], ...], links: tuple[Link, ...]
) -> tuple[list[float], list[list[float]]]:
    """Return the x of each box, and of each link's bends. A box is given as its width and rank."""
    from grandalf.graphs import Edge, Vertex, graph_core
    from grandalf.layouts import SugiyamaLayout

    rank_count = len({rank for _, rank in boxes})
    if len(boxes) <= 2 and rank_count == len(boxes) == len(links) + 1:  # It is a straight line.
        return [0.0] * len(boxes), [[] for _ in links]

    def vertex(width: float) -> Vertex:
        made = Vertex()
        made.view = SimpleNamespace(w=width, h=1)
        return made

    vertices = [vertex(width) for width, _ in boxes]
    edges = [Edge(vertices[a], vertices[b]) for a, b in links]
    # grandalf needs a connected graph, and finds the ranks itself. So a box that reads nothing from
    # the rank above it hangs from an invisible chain of vertices, the spine.
    held = {b for a, b in links if boxes[b][1] == boxes[a][1] + 1}
    loose = [n for n in range(len(boxes)) if n not in held]
    spine = [vertex(0) for _ in range(max(boxes[n][1] for n in loose) + 1)]
    spine_edges = [Edge(spine[boxes[n][1]], vertices[n]) for n in loose]
    spine_edges += map(Edge, spine, spine[1:])
    layout = SugiyamaLayout(graph_core(vertices + spine, edges + spine_edges))
    layout.xspace = GAP_X
    layout.dw = 0
    layout.init_all(roots=spine[:1], inverted_edges=[])
    layout.draw()
    for rank in layout.layers:  # grandalf may let neighbouring boxes overlap.
        for left, right in pairwise(each.view for each in rank):
            right.xy = max(right.xy[0], left.xy[0] + (left.w + right.w + GAP_X) / 2), 0
    bends = [
        [bend.view.xy[0] for _, bend in sorted(layout.ctrls.get(edge, {}).items())[1:-1]]
        for edge in edges
    ]
    return [each.view.xy[0] for each in vertices], bends

"""The one graph that every format becomes: operators, nodes and passes."""

from engine.graph.differences import Difference, ListingDiff, diff_listings
from engine.graph.graph import Graph, GraphBuilder, Node
from engine.graph.host.tail import HostTail
from engine.graph.listing import Listed, Listing, listing_of, weights_of
from engine.graph.ops import Array, Custom, show
from engine.graph.passes.batching import with_batch
from engine.graph.passes.resizing import with_size

__all__ = [
    "Array",
    "Custom",
    "Difference",
    "Graph",
    "GraphBuilder",
    "HostTail",
    "Listed",
    "Listing",
    "ListingDiff",
    "Node",
    "diff_listings",
    "listing_of",
    "show",
    "weights_of",
    "with_batch",
    "with_size",
]

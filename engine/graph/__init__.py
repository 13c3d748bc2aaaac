"""The one graph that every format becomes: operators, nodes and passes."""

from engine.graph.graph import Graph, GraphBuilder, HostTail, Node

__all__ = ["Graph", "GraphBuilder", "HostTail", "Node"]

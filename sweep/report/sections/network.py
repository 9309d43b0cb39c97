"""The section that draws the final network."""

from itertools import product

import numpy as np
from matplotlib.collections import LineCollection

from sweep.evaluation.network_graph import NetworkGraph
from sweep.report.page import Page
from sweep.report.plotting import BLUE, create_axes, wrap_label


def add_network_section(page: Page, graph: NetworkGraph | None) -> None:
    """Add a drawing of `graph`, if the network is small enough to have one."""
    if graph is None:
        return
    page.add_section("The network")
    labels = [wrap_label(name) for name in graph.variables]
    node_counts = [len(labels), *(matrix.shape[1] for matrix in graph.magnitudes)]
    positions = [(np.arange(count) + 0.5) / count for count in node_counts]
    label_height = 0.1 + 0.16 * max(label.count("\n") + 1 for label in labels)
    figure, axes = create_axes("", height=max(2.2, 0.26 * max(node_counts), label_height * len(labels)))
    for layer, magnitudes in enumerate(graph.magnitudes):
        edges = [[(layer, start), (layer + 1, end)] for start, end in product(positions[layer], positions[layer + 1])]
        widths = 0.1 + 2.5 * magnitudes.ravel() / max(magnitudes.max(), 1e-12)
        axes.add_collection(LineCollection(edges, linewidths=widths, colors=BLUE, alpha=0.5))
    for layer, nodes in enumerate(positions):
        axes.plot(np.full(len(nodes), layer), nodes, "o", color="white", markeredgecolor="black", markersize=9)
    axes.set_yticks(positions[0], labels)
    axes.annotate("Risk", (len(graph.magnitudes), 0.5), (9, 0), textcoords="offset points", va="center")
    axes.set(xticks=[], ylim=(1, 0), frame_on=False)
    axes.tick_params(length=0)
    caption = "The final ensemble's first member. Thicker lines are larger weights; a variable's inputs are merged."
    page.add_figure("network", figure, caption)

from itertools import pairwise

from sweep.report.plotting import add_legend, apply_style, create_axes, plot_forest

LABELS = [f"{index} " + "left ventricular ejection fraction, " * index + "x" * 25 * index for index in range(5)]


def test_plot_forest_keeps_every_character_of_labels():
    _, axes = plot_forest("AUC", LABELS, range(5), range(5), range(5))
    drawn = ["".join(label.get_text().split()) for label in axes.get_yticklabels()]
    assert drawn == ["".join(label.split()) for label in LABELS]


def test_plot_forest_labels_neither_overlap_nor_leave_figure():
    with apply_style():
        figure, axes = plot_forest("AUC", LABELS, range(5), range(5), range(5))
        figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in axes.get_yticklabels()]
    assert not any(upper.overlaps(lower) for upper, lower in pairwise(boxes))
    assert all(figure.bbox.contains(box.x0, box.y0) and figure.bbox.contains(box.x1, box.y1) for box in boxes)


def test_add_legend_keeps_label_with_leading_underscore():
    _, axes = create_axes("Risk")
    axes.plot([0, 1])
    axes.plot([0, 1], label="_score")
    add_legend(axes)
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["_score"]

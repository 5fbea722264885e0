"""The README's picture: the mean accuracy on the natural tasks, against the number of labels."""

from matplotlib.figure import Figure

LABELS = {
    "0": "class names\nonly",
    "2 a class": "2 a class",
    "5 a class": "5 a class",
    "200": "200 rows",
    "2000": "2,000 rows",
    "all": "all rows",
}
# Each line's name, its method with labels and with none, its colour and its style
LINES = [
    ("ours, with the thread", "ours, before", None, "#0058a3", "o-"),
    ("by hand, with the thread", "with thread", None, "#555555", "s-"),
    ("ours, single rows", "ours", "ours, names", "#0058a3", "o--"),
    ("by hand, single rows", "best by hand", "nearest name", "#555555", "s--"),
    ("SetFit, single rows", "SetFit", None, "#e69f00", "^--"),
]


def picture(rows):
    means = rows.pivot_table("accuracy", ["method", "labels"], "task").dropna().mean(axis=1)
    figure = Figure(figsize=(7.5, 3.8), layout="constrained")
    ax = figure.subplots()
    for name, method, without_labels, colour, style in LINES:
        keys = [(without_labels if labels == "0" else method, labels) for labels in LABELS]
        heights = [means.get(key, float("nan")) for key in keys]
        ax.plot(list(LABELS.values()), heights, style, color=colour, label=name)
    ax.set(xlabel="Labels", ylabel=f"Mean accuracy on {rows.task.nunique()} tasks (%)")
    ax.grid(axis="y", color="#eeeeee")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="lower right", frameon=False)
    return figure

"""The README's picture: each method's accuracy on each task with natural groups."""

from matplotlib.figure import Figure

STYLES = {  # the method, and its name, marker and colour
    "input": ("TF-IDF", "s", "#999999"),
    "input on MiniLM": ("frozen MiniLM", "D", "#555555"),
    "SetFit": ("SetFit on MiniLM", "^", "#e69f00"),
    "few-shot": ("ours", "o", "#56b4e9"),
    "few-shot on MiniLM": ("ours on MiniLM", "o", "#0058a3"),
}
TITLES = {
    "sgd domain": "Dialogues: the domain",
    "medquad source": "Medical answers: the site",
    "sgd intent": "Dialogues: the intent",
    "medquad kind": "Medical answers: the question's kind",
    "multidogo intent": "Support chats: the intent",
    "sgd intent, opening": "Dialogues: the first turn's intent",
}


def picture(rows):
    """Plot the first draw of the most labels, since SetFit has no other."""
    n_labels = rows.n_labels.max()
    rows = rows[(rows.draw == 0) & (rows.n_labels == n_labels)]
    table = rows.pivot_table("accuracy", "task", "method").reindex(index=TITLES, columns=STYLES)
    figure = Figure(figsize=(8, 3.8), layout="constrained")
    ax = figure.subplots()
    for rank, (method, (name, marker, colour)) in enumerate(STYLES.items()):
        heights = [line + 0.12 * (rank - 2) for line in range(len(table))]  # so that ties show
        ax.plot(table[method], heights, marker, color=colour, label=name)
    for line in range(0, len(table), 2):
        ax.axhspan(line - 0.5, line + 0.5, color="#f2f2f2", zorder=0)
    ax.set_yticks(range(len(table)), TITLES.values())
    ax.set(ylim=(len(table) - 0.5, -0.5), xlabel=f"Accuracy from {n_labels} labels a class (%)")
    ax.tick_params(left=False)
    ax.spines[["left", "top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=len(STYLES), frameon=False, handletextpad=0)
    return figure

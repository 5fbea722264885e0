"""The tables of a search. Validation accuracy makes every choice; test accuracy is only shown."""

import pandas as pd

from .search import MODULES, OURS

# The last tenths of a point are the slowest, so a target just below the best is shown as well.
MARGINS = (0.0, 0.5)


def best_of_each(points):
    ranked = points.sort_values(["validation", "total"], ascending=[False, True])
    return ranked.drop_duplicates("side")


def race(points, peer, margin):
    """Each side's fastest point within a margin of the peer's best, and their ratio of times."""
    target = points[points.side == peer].validation.max() - margin
    reaching = points[points.validation >= target - 1e-9].sort_values("total")
    theirs, ours = (reaching[reaching.side == side].head(1) for side in (peer, OURS))
    line = {"peer": peer, "margin": margin, "target": target}
    for whose, fastest in [("its", theirs), ("our", ours)]:
        for column in ("test", "total"):
            line[f"{whose} {column}"] = fastest[column].mean()  # NaN if the target was not reached
    return line | {"ratio": line["its total"] / line["our total"]}


def report(points, default_fits=()):
    """Print the points as means over seeds, then the tables. Return the first two."""
    points = pd.DataFrame(points).groupby(["side", "settings", "length"], sort=False).mean()
    points = points.reset_index()
    peers = [side for side in points.side.unique() if side in MODULES and side != OURS]
    best = best_of_each(points)
    races = pd.DataFrame([race(points, peer, margin) for peer in peers for margin in MARGINS])
    tables = {
        "All points (TOP-1 in per cent; seconds of training, and with preprocessing)": points,
        "Each side's best": best,
        "Seconds to reach each peer's best validation accuracy, less a margin": races,
    }
    if default_fits:
        default = pd.DataFrame(default_fits)[["total", "validation", "test"]].mean()
        tables["With nothing set"] = default.to_frame().T
        tables["Each side's best run, in default fits"] = best[["side"]].assign(
            ratio=best.total / default.total
        )
    for title, table in tables.items():
        print(f"\n{title}\n{table.round(2).to_string(index=False, na_rep='not reached')}")
    return best, races

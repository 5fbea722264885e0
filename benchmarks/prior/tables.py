"""Made-up jobs for the matcher: things entered once or often, with mistakes, in one table or two.

Each job draws its own kind of thing, share of duplicates, share of relatives and sorts of mistake.
"""

import random
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from benchmarks.prior.entering import Source
from benchmarks.prior.things import (
    AMOUNT,
    DIGITS,
    KINDS,
    LETTERS,
    all_words,
    between,
    businesses,
    chance,
    day,
    digits,
    grade,
    one_of,
    people,
    several,
    word,
    works,
    year,
)
from benchmarks.record_tasks import Job

BOTH = 2  # sides


def varied(value, draw):
    """Another value. A code or a number of a relative is often close to its own."""
    is_code = " " not in value and any(map(str.isdigit, value))
    if is_code and not AMOUNT.fullmatch(value) and "-" not in value and chance(0.5):
        place = len(value) - 1 - min(len(value) - 1, int(random.expovariate(0.7)))
        new = random.choice(DIGITS if value[place].isdigit() else LETTERS)
        return value[:place] + new + value[place + 1 :]
    if " " in value and chance(0.3) and (new := draw().split()):
        words = value.split()
        words[random.randrange(len(words))] = new[0]
        return " ".join(words)
    return draw() or draw() or draw()


def relative_of(thing, kind, relations):
    relative = dict(thing)
    for name in random.choice(relations).split():
        if name in thing and (thing[name] or chance(0.15)):
            relative[name] = varied(thing[name], kind.parts[name])
    return relative


class Population:
    """Things fall into types, such as a district or a range of goods, so their parts correlate."""

    def __init__(self, kind, shown):
        self.kind, self.shown = kind, shown
        self.layers = []  # each has its types, the parts that they sway, and the values so far
        for _ in range(random.choice([0, 1, 2, 2, 3])):
            swayed = {name: between(0.1, 8) for name in shown if chance(0.5)}
            for name in kind.unique.split():
                swayed.pop(name, None)
            self.layers.append((one_of(range(round(between(2, 150)))), swayed, {}))

    def draw(self):
        thing = {}
        for draw_type, swayed, values in self.layers:
            own = draw_type()
            for name in sorted(swayed.keys() - thing.keys()):
                seen = values.setdefault((own, name), [])  # a Chinese restaurant process
                is_new = chance(swayed[name] / (swayed[name] + len(seen) ** 0.7))
                seen.append(self.kind.parts[name]() if is_new else random.choice(seen))
                thing[name] = seen[-1]
        return {
            name: thing[name] if name in thing else self.kind.parts[name]() for name in self.shown
        }


def make_things(kind, columns, n_things):
    """Where there is one column, it tells all things apart. Several may agree by chance."""
    population = Population(kind, sorted({name for column in columns for name in column}))
    share_related = random.choice([0, *5 * [random.uniform(0, kind.most_related)]])
    relations = random.sample(kind.relations, random.randint(1, len(kind.relations)))
    family_size = random.choice([2, 3, 5, 12, 30])
    if kind.is_careful:
        share_related, relations = random.uniform(0.05, 0.6), relations[:2]
    elif kind.serial and chance(0.15):
        relations, share_related = [kind.serial], random.choice([1, random.uniform(0.3, 1)])
        family_size = random.randint(2, 8)
        kind.parts[kind.serial] = random.choice([grade, grade, year])()
    things, seen, family = [], set(), []
    for _ in range(3 * n_things):
        if family and len(family) < family_size and chance(share_related):
            thing = relative_of(random.choice(family), kind, relations)
        else:
            thing, family = population.draw(), []
        if (key := tuple(thing.values())) not in seen or (len(columns) > 1 and not family):
            seen.add(key)
            things.append(thing)
            family.append(thing)
        if len(things) == n_things:
            break
    return things


def draw_share():
    """The share of things that are entered more than once."""
    shares = [0, between(0.015, 0.12), between(0.12, 0.5), random.uniform(0.4, 1), 1]
    return random.choices(shares, [15, 30, 15, 25, 15])[0]


def draw_extra_entries():
    """A function for how many further records a thing has, if it has any."""
    mean, most = between(0.3, 10), random.choice([30, 300])
    return random.choice(
        [
            lambda: 1,
            lambda: 1 + chance(0.08),
            lambda: 1 + int(random.expovariate(1 / mean)),
            lambda: 1 + int(random.expovariate(1 / mean)),
            lambda: min(most, int(random.paretovariate(0.8))),
        ]
    )


def entries_of_one_table(n_things):
    share, extra = draw_share(), draw_extra_entries()
    share *= not chance(0.12)
    return [(1 + chance(share) * extra(), 0) for _ in range(n_things)]


def entries_of_two_tables(n_things):
    share = draw_share() if chance(0.8) else random.uniform(0.4, 1)
    extras = [draw_extra_entries() if chance(0.2) else lambda: 1 for _ in range(2)]
    small_side = random.choice([0.5, between(0.04, 0.5)])
    if chance(0.5):
        small_side = 1 - small_side
    in_both = share * min(small_side, 1 - small_side)
    weights = [in_both, small_side - in_both, 1 - small_side - in_both]
    sides = random.choices([(1, 1), (1, 0), (0, 1)], np.maximum(weights, 0), k=n_things)
    return [(left * extras[0](), right * extras[1]()) for left, right in sides]


def entries_of_a_lookup(n_things):
    """A few records that are looked up in a long list, which often has them."""
    n_queries, share = max(1, round(n_things * between(0.04, 0.4))), random.uniform(0.3, 1)
    queries = set(random.sample(range(n_things), n_queries))
    extra = random.choice([lambda: chance(0.05), lambda: chance(0.05), draw_extra_entries()])
    return [
        (1 + extra() * chance(share), chance(share)) if i in queries else (0, 1)
        for i in range(n_things)
    ]


def add_activity(cells, ids):
    """Add a column that belongs to the record and not to the thing, such as a date or partners."""
    if chance(0.6):
        draw = random.choice([day(), digits(5, 9), digits(5, 9), several(word(5, 60), 1, 4)])
        return [[*own, draw()] for own in cells]
    pools, most = {}, random.randint(1, 12)
    for own in sorted(set(ids)):
        pools[own] = random.sample(all_words(), 2 + round(most * ids.count(own) ** 0.7))
    draws = (random.choices(pools[own], k=random.randint(1, most)) for own in ids)
    return [[*own, " ".join(words)] for own, words in zip(cells, draws, strict=True)]


@dataclass
class Plan:
    """How many records each thing has on either side, and how they are entered."""

    entries: list
    noise: float
    is_one_table: bool
    clean_side: int | None  # whose first record of a thing has no mistake
    n_activities: int = 0


def plan_any(kind, n_records):
    is_titles = len(kind.columns) == 1
    noise = random.choice([between(0.15, 1), random.uniform(0.6, 1.3)])
    n_activities = 0 if is_titles else random.choices([0, 1, 2], [80, 15, 5])[0]
    if chance(0.3 if is_titles else 0.55):
        entries, is_one_table, clean_side = entries_of_one_table(n_records), True, 0
    elif chance(0.6 if is_titles else 0.15):
        n_records *= 3 if n_records < 2000 else 1
        entries, is_one_table, clean_side = entries_of_a_lookup(n_records), False, 1
    else:
        entries, is_one_table = entries_of_two_tables(n_records), False
        clean_side = random.randrange(2)
    entries = entries[: 1 + np.searchsorted(np.cumsum(entries, axis=0).sum(axis=1), n_records)]
    if not is_one_table and chance(0.15):  # a column to join, with clean spellings among the others
        clean_side = BOTH
    return Plan(entries, noise, is_one_table, clean_side if chance(0.55) else None, n_activities)


def plan_an_archive(kind, n_records):
    """Nearly every thing is there many times, with many mistakes and gaps."""
    kind.most_related, kind.serial, kind.is_dirty = 0.15, "", True
    extra = random.choice([lambda: random.randrange(20), draw_extra_entries()])
    sizes = np.array([1 + extra() for _ in range(2 * n_records)])
    entries = [(size, 0) for size in sizes[: 1 + np.searchsorted(sizes.cumsum(), 2 * n_records)]]
    n_activities = random.choices([0, 1, 2], [70, 15, 15])[0]
    return Plan(entries, random.uniform(0.7, 1.3), True, 0, n_activities)


def plan_dirty_links(kind, n_records):
    """Two tables with many mistakes and gaps."""
    kind.most_related, kind.serial, kind.is_dirty = 0.1, "", True
    return Plan(entries_of_two_tables(n_records), random.uniform(0.7, 1.3), False, None)


def plan_a_register(kind, n_records):
    """Carefully kept, with slips of typing at most, and full of relatives."""
    kind.is_careful, plan = True, plan_any(kind, n_records)
    if chance(0.45):
        plan = Plan(entries_of_two_tables(n_records), 0, False, BOTH if chance(0.3) else 0)
    return replace(plan, noise=between(0.1, 0.8), n_activities=int(chance(0.1)))


PLANS = {
    plan_any: 71,
    plan_an_archive: 6,
    plan_dirty_links: 5,
    plan_a_register: 18,
}  # and how often


def enter_all(things, plan, sources):
    """Give the records' cells, their things and their sides."""
    share_copied = random.choice([0, 0, random.uniform(0.2, 0.7)])
    has_no_copies = chance(0.4 if len(sources[0].habits) > 1 else 0.7)
    cells, ids, sides, entered = [], [], [], set()
    for number, (thing, counts) in enumerate(zip(things, plan.entries, strict=False)):
        start = random.randrange(2)
        for side, entry in ((side, i) for side, count in enumerate(counts) for i in range(count)):
            source = sources[(start + entry) % 2 if plan.is_one_table else side]
            record = source.enter(thing, is_clean=not entry and plan.clean_side in (side, BOTH))
            if entry and share_copied:  # from an earlier record, with some cells entered anew
                both = zip(random.choice(cells[-entry:]), record, strict=True)
                record = [old if chance(share_copied) else new for old, new in both]
            for _ in range(20 * has_no_copies):
                if tuple(record) in entered:
                    record = source.enter(thing, is_clean=False)
            entered.add(tuple(record))
            cells.append(record)
            ids.append(number)
            sides.append(side)
    return cells, ids, sides


def some_columns(kind):
    share_shown = random.choice([random.random(), random.uniform(0.5, 1)])
    others = [own for own in kind.columns[kind.n_needed :] if chance(share_shown)]
    return [own.split() for own in dict.fromkeys(kind.columns[: kind.n_needed] + others)]


def make_job(seed):
    random.seed(seed)
    kind = random.choices(list(KINDS), list(KINDS.values()))[0]()
    make_plan = random.choices(list(PLANS), list(PLANS.values()))[0]
    if make_plan is not plan_any:
        kind = random.choice([people, people, people, businesses, works])()
    columns = some_columns(kind)
    sizes = random.choices([(3, 100), (100, 1200), (1200, 6000)], [15, 82, 3])[0]
    plan = make_plan(kind, round(between(*sizes)))

    sources = [Source(kind, columns, plan.noise) for _ in range(2)]
    if chance(0.45):
        sources[1] = sources[0]
    cells, ids, sides = enter_all(make_things(kind, columns, len(plan.entries)), plan, sources)
    for _ in range(plan.n_activities):
        cells = add_activity(cells, ids)

    table = pd.DataFrame(cells, dtype=object).add_prefix("c")
    if chance(0.1):
        table = table.agg(" ".join, axis=1).to_frame("text")
    if chance(0.12 if table.shape[1] == 1 else 0.03):  # boilerplate in every record
        table.iloc[:, 0] = several(word(50, 60), 3, 40)() + " " + table.iloc[:, 0]
    return job_of(table, ids, sides)


def make_job_with_relatives_across(seed):
    """Two careful tables, where many a record has a relative in the other and no match.

    That is the hardest test of a link, and chance alone seldom brings it about.
    """
    random.seed(f"relatives {seed}")
    kind = random.choice([people, people, people, businesses, works])()
    kind.is_careful, columns = True, some_columns(kind)
    entries = entries_of_two_tables(round(between(100, 700)))
    population = Population(kind, sorted({name for column in columns for name in column}))
    things = [population.draw() for _ in entries]
    relations, share = (
        [random.choice(kind.relations[:3] + kind.relations)],
        random.uniform(0.1, 0.6),
    )
    for thing, (left, right) in list(zip(things, entries, strict=True)):
        relative = relative_of(thing, kind, relations)
        if not (left and right) and relative != thing and chance(share):
            things.append(relative)
            entries.append((int(not left), int(not right)))
    plan = Plan(entries, between(0.1, 0.9), False, random.choice([None, 0, 0, 1]))
    cells, ids, sides = enter_all(things, plan, 2 * [Source(kind, columns, plan.noise)])
    return job_of(pd.DataFrame(cells, dtype=object).add_prefix("c"), ids, sides)


def job_of(table, ids, sides):
    tables = [table.assign(cluster=ids)[np.equal(sides, side)] for side in sorted(set(sides))]
    return Job.of("generated", *tables)

"""The scorers. A new kind is a subclass of `Scorer` that is listed in `KINDS`."""

from .base import Scorer, Setting
from .described import Descriptions
from .means import ClassMeans, MeansWithinGroups
from .pooled import PooledScores
from .refined import RefinedMeans
from .student import Student
from .trained import HeadOfGroups, TrainedHead

KINDS: list[type[Scorer]] = [
    ClassMeans,
    MeansWithinGroups,
    RefinedMeans,
    Descriptions,
    TrainedHead,
    HeadOfGroups,
    Student,
]


def scorers_for(setting: Setting) -> list[Scorer]:
    scorers = [scorer for kind in KINDS for scorer in kind.offer(setting)]
    if setting.has_groups:
        scorers += [pooled for scorer in scorers for pooled in PooledScores.around(scorer)]
    return scorers

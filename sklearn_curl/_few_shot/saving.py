"""The saved name of each part of a few-shot model. docs/format.rst describes them."""

from dataclasses import replace

from sklearn.utils import Bunch

from .._embedder import ContrastiveEmbedder
from .._model.format import Record, add_record, pack, unpack
from .abstaining import Outcomes
from .blend import Blend
from .heads import Linear, Pooled, Term
from .model import FewShotModel
from .sources import Input, Learned, Place, PretrainedVectors, Sources
from .stacking import Stack
from .views import View

add_record(
    "blend",
    Blend,
    *("sources", "heads", "alone", "in_context", "context"),
    *("nearness", "correlation", "is_multilabel"),
)
add_record("sources", Sources, "named", "embedders", verbatim=["embedders"])
add_record("input", Input, "preprocessor")
add_record("pretrained", PretrainedVectors, "preprocessor", "text_columns")
add_record("learned", Learned, "of")
add_record("place", Place, "in_whole")
add_record("view", View, "name", "source", "metric", "center", "factors", "window")
add_record("term", Term, "view", "table", "columns")
add_record("linear", Linear, "terms", "offsets")
add_record("pooled", Pooled, "of", "window")
add_record("stack", Stack, "weights", "intercepts", "threshold")
add_record("outcomes", Outcomes, "confidence", "nearness", "is_right")

_PARTS = ("outcomes", "labelled", "typical")


def save(model: FewShotModel) -> Record:
    sources = model.blend.sources
    states = {name: embedder.__getstate__() for name, embedder in sources.embedders.items()}
    blend = replace(model.blend, sources=Sources(sources.named, states))  # type: ignore[arg-type]
    return {
        "classes": model.classes,
        "report": model.report,
        "held_out": dict(model.held_out),
        "blend": pack(blend),
        **{name: pack(getattr(model, name)) for name in _PARTS},
    }


def load(record: Record) -> FewShotModel:
    blend = unpack(record["blend"])
    states = blend.sources.embedders
    blend.sources.embedders = {name: _embedder(state) for name, state in states.items()}
    parts = {name: unpack(record[name]) for name in _PARTS}
    held_out = Bunch(**record["held_out"])
    return FewShotModel(record["classes"], record["report"], held_out, blend, **parts)


def _embedder(state: Record) -> ContrastiveEmbedder:
    embedder = ContrastiveEmbedder()
    embedder.__setstate__(state)
    return embedder

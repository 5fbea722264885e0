"""Bringing the state of an older format up to the present one."""

import math
from typing import Any

import numpy as np
from scipy.special import expit

from .._data.rows import unit_length
from .._preprocessing.columns import hashed_levels

Record = dict[str, Any]


def up_to_date(state: Record) -> Record:
    """Convert a state, one format at a time."""
    for convert in (_from_format_1, _from_format_2, _from_format_3)[state["format"] - 1 :]:
        state = convert(state)
    return state


def _from_format_3(state: Record) -> Record:
    """Format 3 had categories in clear, and a pretrained model that cut texts and pictures."""
    fitted = _with_hashed_levels(state["fitted"])
    if fitted is not None and "resolved_for" in fitted:
        fitted = fitted | {"reads_whole": False}
    if fitted is not None and fitted.get("model", {}).get("type") == "matcher":
        fitted = fitted | {"model": _matcher(fitted["model"])}
    if fitted is not None and "blend" in fitted:
        fitted = _with_predictor(fitted)
    return {**state, "fitted": fitted}


def _with_predictor(old: Record) -> Record:
    """A classifier of format 3 kept each head, and weighed them when it predicted."""
    blend = old["blend"]
    heads, alone, in_context = blend["heads"], blend["alone"], blend["in_context"]
    cosines = {name: _as_cosines(heads[name]) for name in blend["nearness"]}
    nearness = {"weights": blend["nearness"], "intercepts": np.zeros(len(old["classes"]))}
    predictor = {
        "type": "predictor",
        "sources": _with_own_reader(blend["sources"]),
        "alone": _linear(alone, heads),
        "in_context": in_context and _linear(in_context, heads),
        "nearness": _linear(nearness, cosines),
        "threshold_alone": alone["threshold"],
        "threshold_in_context": (in_context or alone)["threshold"],
        **{key: blend[key] for key in ("context", "is_multilabel", "correlation")},
    }
    rest = {key: part for key, part in old.items() if key != "blend"}
    held = old["held_out"]
    if blend["is_multilabel"]:
        threshold = expit(predictor["threshold_in_context"])
        predictions = (held["probabilities"] > threshold).astype(np.int8)
    else:
        predictions = old["classes"][held["probabilities"].argmax(axis=1)]
    if np.isnan(held["probabilities"]).any():
        predictions = np.full(predictions.shape, np.nan if blend["is_multilabel"] else None)
    rest["held_out"] = held | {"predictions": predictions}
    return rest | {"predictor": predictor, "is_matrix": blend["is_multilabel"]}


def _linear(stack: Record, heads: Record) -> Record:
    terms, intercepts = [], stack["intercepts"]
    for name, weight in stack["weights"].items():
        head, window = heads[name], None
        if head["type"] == "pooled":
            head, window = heads[head["of"]], head["window"]
        terms += [term | {"weight": weight, "window": window} for term in head["terms"].values()]
        intercepts = intercepts + weight * head["offsets"]
    return {"type": "linear", "terms": terms, "intercepts": intercepts}


def _as_cosines(means: Record) -> Record:
    ((name, term),) = means["terms"].items()
    if term["view"]["metric"] != "cosine":
        view = term["view"] | {"name": f"{name}, by angle", "metric": "cosine"}
        term = term | {"view": view, "table": unit_length(term["table"].T).T}
    return {"type": "linear", "terms": {name: term}, "offsets": 0.0}


def _with_own_reader(sources: Record) -> Record:
    """It borrowed its embedder's preprocessor, and left out any input that an embedder kept."""
    named, embedders = dict(sources["named"]), {}
    for name, state in sources["embedders"].items():
        state = up_to_date(state) | {"format": 4}
        model = state["fitted"]["model"] | {"kept_input": None}
        embedders[name] = state | {"fitted": state["fitted"] | {"model": model}}
        if name == "input" and named["input"]["preprocessor"] is None:
            named["input"] = {"type": "input", "preprocessor": model["preprocessor"]}
    return {"type": "sources", "named": named, "embedders": embedders}


def _matcher(old: Record) -> Record:
    """A matcher of format 3 has other features and another classifier, and keeps its own code."""

    def plain(record: Record) -> Record:
        return {key: part for key, part in record.items() if key != "type"}

    no_rows, no_pairs = np.zeros(0, int), np.zeros((0, 2), int)
    labels: Record = {"type": "labels", "keys": [no_rows, no_rows], "things": [no_rows, no_rows]}
    labels |= {"is_grouped": np.zeros(0, bool), "matches": no_pairs, "non_matches": no_pairs}
    return old | {
        "type": "matcher_3",
        "labels": labels,
        "reader": old["reader"] | {"type": "record_reader_3", "least_mass": old["least_mass"]},
        "pair_models": {way: plain(model) for way, model in old["pair_models"].items()},
        "rivals": old["rivals"] and plain(old["rivals"]),
    }


def _with_hashed_levels(record: Any) -> Any:
    if type(record) is not dict or "format" in record:  # an embedder's state converts itself
        return record
    if record.get("type") in ("columns", "table"):
        plans = [p | hashed_levels(p["levels"]) if "levels" in p else p for p in record["columns"]]
        return record | {"columns": plans}
    return {key: _with_hashed_levels(part) for key, part in record.items()}


def _from_format_2(state: Record) -> Record:
    """Format 2 left the rules of reading a table to the code, and had class means as only heads."""
    fitted = _with_reading_rules(state["fitted"])
    if fitted is not None and "blend" in fitted:
        fitted = _few_shot(fitted)
    return {**state, "fitted": fitted}


def _few_shot(old: Record) -> Record:
    blend, n_classes = old["blend"], len(old["classes"])
    views = blend["views"]
    shares = {entry["name"]: entry["weight"] for entry in old["report"]}
    weights = {name: view["weight"] for name, view in views.items()}
    alone = {"type": "stack", "weights": weights, "intercepts": blend["intercepts"], "threshold": 0}
    no_rows = np.zeros(0, int)
    return {
        "classes": old["classes"],
        "report": [{**entry, "low": math.nan, "high": math.nan} for entry in old["report"]],
        "held_out": {
            "rows": no_rows,
            "labels": old["classes"][no_rows],
            "probabilities": np.zeros((0, n_classes), np.float32),
        },
        "blend": {
            "type": "blend",
            "sources": _sources(blend),
            "heads": {name: _head(view) for name, view in views.items()},
            "alone": alone,
            "in_context": None,
            "context": None,
            "nearness": {name: shares[name] for name in views},
            "correlation": 1.0,
            "is_multilabel": False,
        },
        "outcomes": {},
        "labelled": {"type": "seen_rows", "filters": []},
        "typical": None,
    }


_LEARNED = {"input": "learned", "pretrained": "learned on pretrained"}


def _sources(blend: Record) -> Record:
    named, embedders = {}, {}
    for name, branch in blend["branches"].items():
        if name == "input":
            named[name] = {"type": "input", "preprocessor": branch["preprocessor"]}
        else:
            reader = blend["pretrained"]
            named[name] = {"type": "pretrained", "preprocessor": reader, "text_columns": None}
        if branch["model"] is not None:
            named[_LEARNED[name]] = {"type": "learned", "of": name}
            embedders[name] = _embedder_of(branch["model"], blend["device"])
    return {"type": "sources", "named": named, "embedders": embedders}


def _head(fitted: Record) -> Record:
    old = fitted["view"]
    view = {key: old[key] for key in ("type", "name", "metric", "center", "factors")}
    view |= {"source": _LEARNED[old["branch"]] if old["learned"] else old["branch"], "window": None}
    term = {"type": "term", "view": view, "table": fitted["means"], "columns": None}
    return {"type": "linear", "terms": {old["name"]: term}, "offsets": fitted["offsets"]}


def _embedder_of(model: Record, device: Any) -> Record:
    """A classifier of format 2 kept an embedder's model, and nothing of its training."""
    unknown = ("start", "temperature", "learning_rate", "batch_size", "max_epochs", "preprocessor")
    hyperparameters = {
        "type": "hyperparameters",
        "encoder": model["encoder"]["name"],
        "n_components": model["n_components"],
        **dict.fromkeys((*unknown, "augment")),
    }
    fit: Record = {"type": "fit", "model": model, "hyperparameters": hyperparameters}
    fit |= {
        "best_params": {},
        "history": [],
        "trials": [],
        "blends": [],
        "validation_score": math.nan,
    }
    fit |= {"found_signal": True, "leaks": False, "optimizer": None}
    return {
        "format": 3,
        "parameters": {"device": device},
        "requests": {},
        "n_features": None,
        "feature_names": None,
        "fitted": fit | {"seen": {"type": "seen_rows", "filters": []}},
        "other": {},
    }


def _with_reading_rules(record: Any) -> Any:
    if type(record) is not dict:
        return record
    if record.get("type") == "columns":
        rules = {"cell_reader": 1, "side_weight": 0.25, "length_power": 0.25, "sketch_width": 4}
        return record | rules | {"cleaners": {}}
    if record.get("type") == "preprocessor":
        record = record | {"cleaner": None}
    return {key: _with_reading_rules(part) for key, part in record.items()}


def _from_format_1(state: Record) -> Record:
    """Format 1 has the estimator's attributes under their own names, parameters among them."""
    other = dict(state["attributes"])
    fitted = None
    if "_fit" in other:
        fitted = _fit(other.pop("_fit"), other.pop("best_params_"))
    elif "means_" in other:
        names = ("classes_", "means_", "class_count_", "scale_", "_scale_precision")
        fitted = {name.strip("_"): other.pop(name) for name in names}
        fitted["metric"] = other.get("metric", "dot")
    return {
        "parameters": {},
        "requests": state["requests"],
        "n_features": other.pop("n_features_in_", None),
        "feature_names": other.pop("feature_names_in_", None),
        "fitted": fitted,
        "other": other,
    }


def _fit(old: Record, best_params: Record) -> Record:
    settings, model = dict(old["settings"]), old["model"]
    reader, blueprint = model["reader"], model["blueprint"]
    if blueprint is None:
        encoder = {"name": "own", "arguments": {}, "weights": {}, "module": model["encoder"]}
    else:
        encoder = {**blueprint, "weights": model["encoder"], "module": None}
    renamed = {"preprocessor": settings.pop("text"), "augment": settings.pop("dropout")}
    kept = ("history", "trials", "validation_score", "found_signal", "optimizer")
    return {
        "type": "fit",
        "model": {
            "type": "model",
            "preprocessor": {
                "type": "preprocessor",
                "input": reader["kind"],
                "row_shape": reader["row_shape"],
                "transformer": reader["transformer"],
                "step": reader["step"] and _step(reader["step"]),
                "are_embeddings": False,
            },
            "encoder": {"type": "encoder", **encoder},
            "n_components": settings["n_components"],
            "normalize": model["normalize"],
            "kept_input": None,
        },
        "hyperparameters": {"type": "hyperparameters", **settings, **renamed},
        "best_params": best_params,
        "blends": [],
        "leaks": False,
        "seen": {"type": "seen_rows", "filters": []},
        **{key: old[key] for key in kept},
    }


def _step(old: Record) -> Record:
    renamed = {"kind": "type", "is_sparse": "sparse"}
    step = {renamed.get(key, key): value for key, value in old.items()}
    if "idf" in step:
        step.update(splitter=1, phrase_weight=0.5)
    return {**step, "step": _step(step["step"])} if "step" in step else step

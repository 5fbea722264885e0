"""Bringing the state of an older format up to the present one."""

from typing import Any

Record = dict[str, Any]


def up_to_date(state: Record) -> Record:
    """Convert a state, one format at a time."""
    for convert in (_from_format_1, _from_format_2)[state["format"] - 1 :]:
        state = convert(state)
    return state


def _from_format_2(state: Record) -> Record:
    """Format 2 left the rules of reading a table to the code."""
    return {**state, "fitted": _with_table_rules(state["fitted"])}


def _with_table_rules(record: Any) -> Any:
    if type(record) is not dict:
        return record
    if record.get("type") == "columns":
        rules = {"cell_reader": 1, "side_weight": 0.25, "length_power": 0.25, "sketch_width": 4}
        return record | rules
    return {key: _with_table_rules(part) for key, part in record.items()}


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

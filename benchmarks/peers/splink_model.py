"""Splink, unsupervised, with comparisons and blocking rules that were set by hand for people."""

import logging

import numpy as np

BLOCKS = [
    ("surname",),
    ("dob",),
    ("postcode_fake",),
    ("first_name", "birth_place"),
    ("substr(first_name, 1, 3)", "substr(surname, 1, 4)"),
    ("substr(postcode_fake, 1, 3)", "first_name"),
    ("substr(first_name, 1, 2)", "substr(surname, 1, 2)", "substr(dob, 1, 4)"),
]


def scored_pairs(*tables):
    """Give pairs of row numbers, within one table or between two, and their probabilities."""
    import splink.comparison_library as compare
    from splink import DuckDBAPI, Linker, SettingsCreator, block_on

    settings = SettingsCreator(
        link_type="dedupe_only" if len(tables) == 1 else "link_only",
        blocking_rules_to_generate_predictions=[block_on(*columns) for columns in BLOCKS],
        comparisons=[
            compare.NameComparison("first_name"),
            compare.NameComparison("surname"),
            compare.LevenshteinAtThresholds("dob", [1, 2]).configure(
                term_frequency_adjustments=True
            ),
            compare.LevenshteinAtThresholds("postcode_fake", [1, 2]),
            *(
                compare.ExactMatch(name).configure(term_frequency_adjustments=True)
                for name in ("birth_place", "occupation", "gender")
            ),
        ],
    )
    database = DuckDBAPI()
    registered = [
        database.register(table.assign(unique_id=np.arange(len(table))), dataset_display_name=name)
        for table, name in zip(tables, "ab", strict=False)
    ]
    linker = Linker(registered, settings, log_level=logging.ERROR)
    sure = [("first_name", "surname", "dob"), ("surname", "dob", "postcode_fake")]
    training = linker.training
    training.estimate_probability_two_random_records_match([block_on(*c) for c in sure], recall=0.6)
    training.estimate_u_using_random_sampling(max_pairs=5e6, seed=0)
    for columns in [("first_name", "surname"), ("dob",)]:
        training.estimate_parameters_using_expectation_maximisation(block_on(*columns))
    found = linker.inference.predict(threshold_match_probability=0.001).as_pandas_dataframe()
    return found[["unique_id_l", "unique_id_r"]].to_numpy(), found.match_probability.to_numpy()

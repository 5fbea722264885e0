"""RecordMatcher: from records to candidates, features of pairs, probabilities and clusters."""

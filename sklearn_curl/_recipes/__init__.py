"""One recipe for each kind of encoder. No other code tells the kinds apart."""

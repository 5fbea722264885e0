"""The few-shot classifier, and the choice of rows to label."""

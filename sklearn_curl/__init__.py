"""Contrastive representation learning from similar pairs, for scikit-learn."""

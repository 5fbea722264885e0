"""The experiments of Arora et al. (2019), one command a result."""

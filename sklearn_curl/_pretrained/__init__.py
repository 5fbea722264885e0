"""Frozen models from Hugging Face. Only `transformer` can be imported without their libraries."""

"""Loads Hugging Face models. Only these modules import transformers, which is optional."""

"""
A pretrained text model, frozen and fine-tuned
==============================================

A pretrained model can be the preprocessor, with a small encoder trained on its output, or the
encoder itself. This example needs the extra ``pretrained`` and downloads a model from Hugging Face.
The groups are natural: the sentences about one class or function of Python's standard library.
"""

import numpy as np
from sklearn.model_selection import train_test_split
from skorch.hf import HuggingfacePretrainedTokenizer
from transformers import AutoModel

from sklearn_curl import ContrastiveEmbedder, Pretrained
from sklearn_curl.datasets import load_docstrings
from sklearn_curl.metrics import retrieval_score

MODEL = "sentence-transformers/all-MiniLM-L6-v2"

docs = load_docstrings()
some = np.flatnonzero(docs.groups % 10 == 0)
texts, new_texts, thread, new_thread = train_test_split(
    docs.data[some], docs.groups[some], test_size=0.3, random_state=0
)

# %%
# Frozen: the model embeds each text once, and training reads only those vectors.

pretrained = Pretrained(MODEL)
frozen = ContrastiveEmbedder(preprocessor=pretrained, random_state=0).fit(texts, groups=thread)

# %%
# Fine-tuned: the tokenizer is the preprocessor, and the model's token states are averaged. Each
# trial of a tuning would train the whole model, so the settings are given.

fine_tuned = ContrastiveEmbedder(
    encoder=AutoModel.from_pretrained(MODEL),
    preprocessor=HuggingfacePretrainedTokenizer(MODEL, max_length=24),
    temperature=0.1,
    learning_rate=1e-4,
    batch_size=64,
    max_epochs=3,
    validation_fraction=0,
    random_state=0,
).fit(texts, groups=thread)

# %%
# How often is a new sentence's nearest training sentence of the same thread? Make
# this comparison on your own data.

scores = {}
for name, model in [("As is", pretrained), ("Frozen", frozen), ("Fine-tuned", fine_tuned)]:
    queries, candidates = model.transform(new_texts), model.transform(texts)
    scores[name] = retrieval_score(
        queries, new_thread, candidates=candidates, candidate_groups=thread
    )
    print(f"{name}: {scores[name]:.2f}")

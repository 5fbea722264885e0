"""
A pretrained text model, frozen and fine-tuned
==============================================

A pretrained model can be the preprocessor, with a small encoder trained on its output, or the
encoder itself. This example needs sentence-transformers and downloads a model from Hugging Face.
The groups are the topics of Python's language reference.
"""

import re
from functools import partial
from pydoc_data.topics import topics

from sentence_transformers import SentenceTransformer
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import FunctionTransformer
from transformers import AutoModel, AutoTokenizer

from sklearn_curl import ContrastiveEmbedder
from sklearn_curl.metrics import retrieval_score

MODEL = "sentence-transformers/all-MiniLM-L6-v2"

topic_of = {}
for name in sorted(topics, key=lambda name: len(topics[name])):
    for sentence in re.split(r"(?<=[.:]) (?=[A-Z])", " ".join(topics[name].split())):
        if 8 <= len(sentence.split()) <= 20:
            topic_of.setdefault(sentence, name)
texts, new_texts, topic, new_topic = train_test_split(
    list(topic_of), list(topic_of.values()), test_size=0.3, random_state=0
)

# %%
# Frozen: the model embeds each text once, and training reads only those vectors.

pretrained = FunctionTransformer(SentenceTransformer(MODEL).encode)
frozen = ContrastiveEmbedder(preprocessor=pretrained, random_state=0).fit(texts, groups=topic)

# %%
# Fine-tuned: the tokenizer is the preprocessor, and the model's token states are averaged. Each
# trial of a tuning would train the whole model, so the settings are given.

tokenize = partial(
    AutoTokenizer.from_pretrained(MODEL), padding=True, truncation=True, max_length=32
)
fine_tuned = ContrastiveEmbedder(
    encoder=AutoModel.from_pretrained(MODEL),
    preprocessor=FunctionTransformer(tokenize),
    block_size=1,
    temperature=0.1,
    learning_rate=1e-4,
    max_epochs=2,
    random_state=0,
).fit(texts, groups=topic)

# %%
# How often is a new sentence's nearest training sentence of the same topic?

scores = {}
for name, model in [("As is", pretrained), ("Frozen", frozen), ("Fine-tuned", fine_tuned)]:
    queries, candidates = model.transform(new_texts), model.transform(texts)
    scores[name] = retrieval_score(
        queries, new_topic, candidates=candidates, candidate_groups=topic
    )
    print(f"{name}: {scores[name]:.2f}")

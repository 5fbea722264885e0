"""
A pretrained text model, frozen and fine-tuned
==============================================

A pretrained model can be the preprocessor, with a small encoder trained on its output, or the
encoder itself. This example needs the extra ``pretrained`` and downloads a model from Hugging Face.
The groups are six topics of Python's language reference.
"""

import re
from pydoc_data.topics import topics

from sklearn.model_selection import train_test_split
from skorch.hf import HuggingfacePretrainedTokenizer
from transformers import AutoModel

from sklearn_curl import ContrastiveEmbedder, Pretrained
from sklearn_curl.metrics import retrieval_score

MODEL = "sentence-transformers/all-MiniLM-L6-v2"

topic_of = {}
for name in ["compound", "debugger", "formatstrings", "specialnames", "string-methods", "types"]:
    sentences = re.split(r"(?<=[.:]) (?=[A-Z])", " ".join(topics[name].split()))
    short = [sentence for sentence in sentences if 6 <= len(sentence.split()) <= 14]
    topic_of |= dict.fromkeys(short[:45], name)
texts, new_texts, topic, new_topic = train_test_split(
    list(topic_of), list(topic_of.values()), test_size=0.3, random_state=0
)

# %%
# Frozen: the model embeds each text once, and training reads only those vectors.

pretrained = Pretrained(MODEL)
frozen = ContrastiveEmbedder(preprocessor=pretrained, random_state=0).fit(texts, groups=topic)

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
).fit(texts, groups=topic)

# %%
# How often is a new sentence's nearest training sentence of the same topic? With so few sentences
# to learn from, the three come out about level. Make this comparison on your own data.

scores = {}
for name, model in [("As is", pretrained), ("Frozen", frozen), ("Fine-tuned", fine_tuned)]:
    queries, candidates = model.transform(new_texts), model.transform(texts)
    scores[name] = retrieval_score(
        queries, new_topic, candidates=candidates, candidate_groups=topic
    )
    print(f"{name}: {scores[name]:.2f}")

"""sentence-transformers: a StaticEmbedding under MultipleNegativesRankingLoss, in its trainer.

An epoch pairs each row with a fresh partner from its group. The trainer tokenises every batch;
that time counts as preprocessing, and so does building the vocabulary and the pairs.
"""

import tempfile
from dataclasses import replace

import numpy as np
import sentence_transformers as st
import torch
from datasets import Dataset
from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss
from sentence_transformers.sentence_transformer.modules import StaticEmbedding
from sklearn.feature_extraction.text import CountVectorizer
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers
from transformers import TrainerCallback

from ..common import timed


def prepare(task):
    """Learn a vocabulary of words. Scoring uses token counts, to tokenise its rows only once."""
    tokenizer = Tokenizer(models.WordLevel(unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    learner = trainers.WordLevelTrainer(
        vocab_size=2**17, min_frequency=2, special_tokens=["[UNK]"], show_progress=False
    )
    _, seconds = timed(tokenizer.train_from_iterator, task.X, learner)
    X_train, X_test = _counts(tokenizer, task.X_train), _counts(tokenizer, task.X_test)
    return replace(task, X=(tokenizer, task.X), X_train=X_train, X_test=X_test), seconds


def _counts(tokenizer, texts):
    chunks = (list(texts[i : i + 10_000]) for i in range(0, len(texts), 10_000))
    tokens = (text.ids for chunk in chunks for text in tokenizer.encode_batch_fast(chunk))
    vocabulary = range(tokenizer.get_vocab_size())
    return CountVectorizer(analyzer=list, vocabulary=vocabulary, dtype=np.float32).transform(tokens)


def _pairs(texts, groups, n_epochs):
    """Each epoch's pairs, from groups that have an even number of rows."""
    orders = [np.lexsort((torch.rand(len(groups)).numpy(), groups)) for _ in range(n_epochs)]
    rows = np.concatenate(orders)
    return Dataset.from_dict(
        {"anchor": list(texts[rows[::2]]), "positive": list(texts[rows[1::2]])}
    )


def train(task, settings, lengths, watch):
    (tokenizer, texts), n_epochs = task.X, max(lengths)
    pairs, seconds = timed(_pairs, texts, task.groups, n_epochs)
    watch.count_as_preprocessing(seconds)

    class TimedEmbedding(StaticEmbedding):
        def preprocess(self, *args, **kwargs):
            features, seconds = timed(super().preprocess, *args, **kwargs)
            watch.count_as_preprocessing(seconds)
            return features

    class Recorder(TrainerCallback):
        def on_epoch_begin(self, args, state, control, **kwargs):
            watch.restart()  # setting up the trainer and its model card is not held against it

        def on_step_end(self, args, state, control, **kwargs):
            for epoch in lengths:
                if state.global_step == -(-state.max_steps * epoch // n_epochs):
                    watch.record(epoch, lambda X: X @ static.embedding.weight.detach().numpy())

    static = TimedEmbedding(tokenizer, embedding_dim=settings["n_components"])
    card = st.SentenceTransformerModelCardData(
        local_files_only=True, generate_widget_examples=False
    )
    model = st.SentenceTransformer(modules=[static], device="cpu", model_card_data=card)
    loss = MultipleNegativesRankingLoss(
        model,
        scale=1 / settings["temperature"],
        directions=("query_to_doc", "doc_to_query"),
        partition_mode="per_direction",
    )
    with tempfile.TemporaryDirectory() as folder:
        arguments = st.SentenceTransformerTrainingArguments(
            folder,
            num_train_epochs=1,  # the pairs hold all the epochs
            per_device_train_batch_size=settings["batch_size"] // 2,
            learning_rate=settings["learning_rate"],
            warmup_steps=0.1,
            use_cpu=True,
            save_strategy="no",
            logging_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        trainer = st.SentenceTransformerTrainer(
            model, arguments, pairs, loss=loss, callbacks=[Recorder()]
        )
        trainer.train()

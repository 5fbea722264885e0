"""SetFit, which fine-tunes a sentence-transformers model on the labels."""

import tempfile


def fit_setfit(model, texts, labels, seed):
    """Return the trained model's ``predict``."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    classifier = SetFitModel.from_pretrained(model)
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            output_dir=folder,
            num_iterations=20,  # the paper's; the default takes all pairs, and 4 times as long
            seed=seed,
            save_strategy="no",
            report_to="none",
            show_progress_bar=False,
        )
        rows = Dataset.from_dict({"text": list(texts), "label": list(labels)})
        Trainer(classifier, arguments, train_dataset=rows).train()
    return lambda new: classifier.predict(list(new), as_numpy=True)

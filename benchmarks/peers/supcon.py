"""pytorch-metric-learning: its SupCon loss, on an EmbeddingBag of TF-IDF under SparseAdam.

Batches are whole groups, as with its MPerClassSampler, but dealt once an epoch, which is faster
and uses every row. It gets the same dropout of input features as we do.
"""

import numpy as np
import torch
from pytorch_metric_learning.losses import SupConLoss


def train(task, settings, lengths, watch):
    device = watch.device
    bag = torch.nn.EmbeddingBag(
        task.X.shape[1], settings["n_components"], mode="sum", sparse=True, device=device
    )
    optimizer = torch.optim.SparseAdam(bag.parameters(), lr=settings["learning_rate"])
    loss = SupConLoss(temperature=settings["temperature"])
    for epoch in range(1, max(lengths) + 1):
        places = torch.randperm(task.groups.max() + 1).numpy()[task.groups]
        order = np.argsort(places, kind="stable")
        for start in range(0, len(order), settings["batch_size"]):
            rows = order[start : start + settings["batch_size"]]
            X = task.X[rows]
            X.data *= torch.rand(X.nnz).numpy() >= settings["augment"]
            X.eliminate_zeros()
            arrays = X.indices, X.indptr[:-1], X.data, task.groups[rows]
            *batch, labels = (torch.from_numpy(array).to(device) for array in arrays)
            optimizer.zero_grad()
            loss(bag(*batch), labels).backward()
            optimizer.step()
        if epoch in lengths:
            watch.record(epoch, lambda X: X @ bag.weight.detach().cpu().numpy())

"""A recurrent encoder for text."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence


class GRUEncoder(nn.Module):
    """The paper's text encoder, a bidirectional GRU, here over word vectors that it learns.

    A text's embedding is a linear map of the mean of its states and word vectors.

    Parameters
    ----------
    n_tokens : int
        Size of the vocabulary.
    n_components : int
        Width of the output.
    width : int, default=128
        Width of the word vectors. Each direction of the GRU has half as many units.
    dropout : float, default=0.0
        Share of the word vectors' entries dropped in training.

    Examples
    --------
    >>> import torch
    >>> from torch.nn.utils.rnn import pack_sequence
    >>> from sklearn_curl.encoders import GRUEncoder
    >>> texts = pack_sequence([torch.tensor([4, 1, 7]), torch.tensor([2])])
    >>> GRUEncoder(10, 8)(texts).shape
    torch.Size([2, 8])
    """

    __module__ = "sklearn_curl.encoders"

    def __init__(
        self, n_tokens: int, n_components: int, *, width: int = 128, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.words = nn.Embedding(n_tokens, width, sparse=True)
        nn.init.normal_(self.words.weight, std=0.1 / width**0.5)
        self.dropout = nn.Dropout(dropout)
        self.gru = nn.GRU(width, -(-width // 2), bidirectional=True)
        self.head = nn.Linear(width + 2 * self.gru.hidden_size, n_components, bias=False)

    def forward(self, batch: PackedSequence) -> Tensor:
        """Embed packed sequences of token numbers."""
        vectors = batch._replace(data=self.dropout(self.words(batch.data)))
        states = torch.cat([vectors.data, self.gru(vectors)[0].data], dim=1)
        # Packed data runs step by step, through the texts that are still going, longest first.
        text = torch.cat([torch.arange(going) for going in batch.batch_sizes.tolist()])
        # On MPS, such a copy of a temporary can read freed memory (pytorch issue 139550).
        text, lengths = (
            part.to(states.device, non_blocking=states.is_cuda)
            for part in (text, text.bincount()[:, None])
        )
        sums = states.new_zeros(len(lengths), states.shape[1])
        means = sums.index_add(0, text, states) / lengths
        return self.head(means if batch.unsorted_indices is None else means[batch.unsorted_indices])

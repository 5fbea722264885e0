"""The built-in encoders, as plain torch modules that map a batch to shape (n, n_components).

The keyword-only arguments of each are the keys that ``encoder_params`` takes for it.
"""

from .._utils.dependencies import require

require(__name__, "torch")

# An instance that a user passes in is pickled as it is, so none holds one of a private class.

from ._modules import CNNEncoder, GRUEncoder, LinearEncoder, MLPEncoder

__all__ = ["CNNEncoder", "GRUEncoder", "LinearEncoder", "MLPEncoder"]

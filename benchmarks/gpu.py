"""Against pytorch-metric-learning on a CUDA device, on wiki-articles.

The protocol is that of benchmarks.peers.wiki. Clocks wait for the device before they are read.
"""

import sys

import torch

from .common import parser
from .peers.search import OURS
from .peers.wiki import compare

EPOCHS = (1, 2, 4)
GRIDS = {  # n_components, temperature, learning_rate, batch_size, augment
    OURS: [(256, 0.06, 2, 4000, 0.1), (256, 0.06, 3, 8000, 0.1), (512, 0.06, 2, 8000, 0.2)],
    "pytorch-metric-learning": [
        (256, 0.07, 0.1, 2000, 0.1),
        (256, 0.07, 0.2, 4000, 0.1),
        (512, 0.07, 0.2, 4000, 0.2),
    ],
}


def main(argv=None):
    args = parser(__doc__).parse_args(argv)
    if not torch.cuda.is_available():
        sys.exit(
            "This benchmark needs a CUDA GPU, and torch finds none. For the same comparison on "
            "the CPU, run benchmarks.peers.wiki."
        )
    print(torch.cuda.get_device_name())
    return compare(args, "gpu", GRIDS, EPOCHS, device="cuda")


if __name__ == "__main__":
    main()

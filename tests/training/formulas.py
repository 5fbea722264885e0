"""Each loss beside its formula for one anchor."""

import math

import torch

from sklearn_curl.losses import DebiasedLoss, HingeLoss, LogisticLoss, SpectralLoss

TEMPERATURE = 0.5


class UnfusedLogistic(LogisticLoss):
    """A subclass does not take the hand-written gradient."""


def logistic(positive, negatives):
    return torch.log2(1 + (negatives - positive).exp().sum())


def hinge(positive, negatives):
    return (1 - (positive - negatives).min() / 0.7).clamp(min=0)


def spectral(positive, negatives):
    return (negatives**2).mean() - 2 * positive


def debiased(positive, negatives):
    mean = (negatives.exp().mean() - 0.3 * positive.exp()) / 0.7
    return torch.log2(
        1 + len(negatives) * mean.clamp(min=math.exp(-1 / TEMPERATURE)) / positive.exp()
    )


LOSSES = {
    "logistic": (LogisticLoss(), logistic),
    "unfused": (UnfusedLogistic(), logistic),
    "all_pairs": (LogisticLoss(), logistic),
    "hinge": (HingeLoss(0.7), hinge),
    "spectral": (SpectralLoss(), spectral),
    "debiased": (DebiasedLoss(0.3, TEMPERATURE), debiased),
}

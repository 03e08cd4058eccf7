"""How likely labels are to be wrong, from out-of-fold probabilities."""

import numpy as np

from placekind.arrays import Floats, Ints

# Before a row is looked at, the chance that its label is wrong. It does not change the ranking.
ERROR_RATE = 0.05


def suspicion(probabilities: Floats, labels: Ints, shares: Floats) -> Floats:
    """The chance that each label is wrong, by Bayes' rule, if mistakes fall on labels by share.

    A rare label gets little probability even where it is right, so the same is less suspect for it.

    Args:
        probabilities: [rows, categories], from models that never saw the row's label.
        labels: [rows], or -1 for a label that those models lack. It is suspect only as far as they
            are sure of another.
        shares: [rows]: the share of the table that has the row's label.
    """
    unknown = shares * (1 - probabilities.max(axis=1))
    own = np.where(labels >= 0, probabilities[np.arange(len(labels)), labels], unknown)
    mistaken = ERROR_RATE * shares * (1 - own)
    return np.asarray(mistaken / (mistaken + (1 - ERROR_RATE) * own))

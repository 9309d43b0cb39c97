"""DeLong's influence values for several AUCs at once, summed within groups (Obuchowski, 1997).

The samples are the outer folds of a cross-validation, or subgroups. Each may have too few events to estimate its own
variance, so the variance of the placement values is pooled across samples, separately for each class.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sweep.stats._inference import compute_effective_size, sum_by_group
from sweep.stats._inputs import FloatArray, WeightedSample
from sweep.stats.delong import compute_placements


@dataclass(frozen=True)
class AucInfluence:
    """Per-sample AUCs and influence values. In every `class` axis, events come first."""

    aucs: FloatArray  # (sample,)
    sizes: FloatArray  # (sample, class) effective number of independent groups
    samples: Sequence[WeightedSample]
    influences: list[FloatArray]  # per sample, (row,): each row's contribution to the error of the AUC

    @classmethod
    def from_samples(cls, samples: Sequence[WeightedSample]) -> AucInfluence:
        """Every one of `samples` must have both classes, and group codes."""
        aucs, sizes, influences = [], [], []
        for sample in samples:
            auc, placements = compute_placements(sample)
            event_weight, non_event_weight = sample.weight * sample.event, sample.weight * ~sample.event
            class_total = np.where(sample.event, event_weight.sum(), non_event_weight.sum())
            aucs.append(auc)
            group_weights = [sum_by_group(weight, sample.group) for weight in (event_weight, non_event_weight)]
            sizes.append(list(map(compute_effective_size, group_weights)))
            influences.append(sample.weight * (placements - auc) / class_total)
        return cls(np.array(aucs), np.array(sizes), samples, influences)

    @property
    def df(self) -> FloatArray:
        """Degrees of freedom of the pooled placement variance of each class, shape (class,)."""
        return (self.sizes - 1).sum(axis=0)

    def sum_groups(self, index: int, class_factors: FloatArray, group_count: int) -> FloatArray:
        """Return the influence of each group in sample `index`, shape (group_count,), scaled by `class_factors`."""
        sample = self.samples[index]
        assert sample.group is not None
        row_factors = np.where(sample.event, *class_factors)
        return np.bincount(sample.group, self.influences[index] * row_factors, minlength=group_count)

    def sum_pooled(self, group_count: int) -> FloatArray:
        """Return values, shape (group_count,), whose sum of squares is the variance of the sum of the AUCs.

        For independent rows, that is the sum over samples and classes of the pooled placement variance over the size.
        """
        scale = np.sqrt((1 / self.sizes).sum(axis=0) / self.df)
        total = np.zeros(group_count)
        for index, sizes in enumerate(self.sizes):
            total += self.sum_groups(index, sizes * scale, group_count)
        return total

    def compute_pooled_variances(self, group_count: int) -> FloatArray:
        """Return the variance of each sample's AUC, shape (sample,), from the pooled placement variances."""
        class_products = np.zeros((2, 2))
        for index, sizes in enumerate(self.sizes):
            by_class = np.array([self.sum_groups(index, factors, group_count) for factors in np.diag(sizes)])
            class_products += by_class @ by_class.T
        scales = 1 / np.sqrt(self.sizes * self.df)
        return np.einsum("si,ij,sj->s", scales, class_products, scales)

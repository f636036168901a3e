"""A stand-in for the likelihood that leads a search towards the data from any distance."""

import numpy as np

from adaptive_oed.likelihood import Evaluation, Likelihood
from adaptive_oed.observation.law import Law


class MeanMatch(Likelihood):
    """Least squares of log(1 + mean reading). Unlike the likelihood, it has a slope far from the data.

    Real readings are taken in molecules, and the logarithm is mirrored for negative means.
    """

    def add(self, found: Evaluation, index: int, law: Law) -> np.ndarray:
        _, readings, counts, _, scales = self.histograms[index]
        cells = counts.sum()
        measured = counts @ readings / cells
        if law.channels:
            centres, units = np.transpose([scale.centre_and_unit for scale in scales])
            marginals = [own.whole(own.nodes(self.tolerance)) for own in map(law.marginal, range(len(scales)))]
            sums = [
                (values[:, 0] - centre) @ block.T.mT for (values, block), centre in zip(marginals, centres, strict=True)
            ]
            moments, measured = np.stack(sums, axis=1) / units[:, None], (measured - centres) / units
        else:
            moments = law.group.sum(np.einsum("oq,ocl->lqc", *law.counts))
        means = moments[:, :, 0]
        misses = np.sign(measured) * np.log1p(np.abs(measured)) - np.sign(means) * np.log1p(np.abs(means))
        slopes = moments[:, :, 1:] / (1 + np.abs(means[:, :, None]))
        found.value[:] -= cells / 2 * np.square(misses).sum(axis=1)
        found.gradient[:] += cells * np.einsum("lq,lqj->lj", misses, slopes)
        found.information[:] += cells * slopes.transpose(0, 2, 1) @ slopes
        return np.zeros(len(means))

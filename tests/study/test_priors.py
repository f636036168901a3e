import numpy as np
import pytest
from scipy import stats
from studies import birth_death

from adaptive_oed import Gamma, LogNormal, LogUniform, Normal, Uniform
from adaptive_oed.study.sampling import prior_samples, sobol_scores

CASES = [
    (LogNormal(median=3, sigma=0.7), stats.lognorm(0.7, scale=3)),
    (Normal(mean=-2, sd=4), stats.norm(-2, 4)),
    (Uniform(low=1, high=9), stats.uniform(1, 8)),
    (LogUniform(low=1e-3, high=1e3), stats.loguniform(1e-3, 1e3)),
    (Gamma(shape=2.5, scale=4), stats.gamma(2.5, scale=4)),
]


@pytest.mark.parametrize(("prior", "law"), CASES)
def test_priors_match_scipy(prior, law):
    scale, scores = (np.log if prior.logarithmic else lambda x: x), np.linspace(-4, 4, 9)
    assert prior.at(scores) == pytest.approx(law.ppf(stats.norm.cdf(scores)))
    assert prior.nominal == pytest.approx(law.median())
    differences = (scale(prior.at(scores + 1e-5)) - scale(prior.at(scores - 1e-5))) / 2e-5
    assert prior.slope(scores) == pytest.approx(differences, rel=1e-5)
    assert prior.variance == pytest.approx(scale(law.ppf((np.arange(200_000) + 0.5) / 200_000)).var(), rel=1e-3)


def test_gamma_reaches_far_into_its_upper_tail():
    assert stats.gamma(2.5).logsf(Gamma(shape=2.5, scale=1).at(np.array([12.0]))) == pytest.approx(stats.norm.logsf(12))


def test_samples_are_seeded_and_stratified():
    study = birth_death(design={"samples": 64, "seed": 3})
    assert np.array_equal(prior_samples(study), prior_samples(study))
    assert not np.allclose(prior_samples(study), prior_samples(birth_death(design={"samples": 64, "seed": 4})))
    cells = np.floor(64 * stats.norm.cdf(sobol_scores(study, 64)))
    assert (np.sort(cells, axis=0) == np.arange(64)[:, None]).all()
    assert np.array_equal(sobol_scores(study, 10), sobol_scores(study, 64)[:10])

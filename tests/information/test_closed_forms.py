"""Both engines against exact information. One species takes the implicit method, and two the exponential."""

import numpy as np
import pytest
from scipy import integrate, special, stats
from studies import (
    TOLERANCE,
    assert_information,
    birth_death,
    birth_death_mean,
    lognormal,
    make_study,
    poisson_information,
)

from adaptive_oed import InputError, fisher_information

TIMES = np.array([0.5, 2, 8])


def nominal(study):
    return fisher_information(study, nominal=True)["fim"].values


def driven(law, parameters, engine, species, times=TIMES, **tables):
    """A Poisson count born at the rate `law`, beside a second one that only makes the space wide."""
    reactions = {"-> A": law, "A ->": "0.5"} | ({"-> B": "8", "B ->": "1"} if species == 2 else {})
    start = dict.fromkeys("AB"[:species], 0)
    return make_study(reactions, start, parameters, list(times), engine=engine, **tables)


def test_birth_and_death_over_prior_samples(engine):
    found = fisher_information(birth_death(engine=engine, design={"samples": 11}))
    exact = [poisson_information(lambda k, g: birth_death_mean(k, g, TIMES), theta) for theta in found["theta"]]
    assert_information(found["fim"], exact)
    assert found.attrs["engine"] == engine
    assert found["error_estimate"].max() <= TOLERANCE


def test_a_tighter_tolerance_is_met(engine):
    exact = poisson_information(lambda k, g: birth_death_mean(k, g, TIMES), [10, 0.5])
    assert_information(nominal(birth_death(engine=engine, solver={"tolerance": 1e-7})), exact, 1e-7)


@pytest.mark.parametrize("observe", [["A", "B"], ["B"], ["A + B"]])
def test_a_chain_of_conversions(engine, observe):
    times = np.linspace(0.1, 8, 40)

    def means(k, c, g):
        first = birth_death_mean(k, c, times)
        second = birth_death_mean(k, g, times) - k * (np.exp(-c * times) - np.exp(-g * times)) / (g - c)
        return np.array([{"A": first, "B": second, "A + B": first + second}[name] for name in observe])

    parameters = {"k": lognormal(12), "c": lognormal(1), "g": lognormal(0.4)}
    reactions = {"-> A": "k", "A -> B": "c", "B ->": "g"}
    study = make_study(reactions, {"A": 0, "B": 0}, parameters, list(times), observe=observe, engine=engine)
    assert_information(nominal(study), poisson_information(means, [12, 1, 0.4]))


def test_more_unknowns_than_one_panel_holds(engine):
    rates = np.linspace(1, 2, 11)
    parameters = {f"k{i}": lognormal(rate) for i, rate in enumerate(rates)}
    study = driven(" + ".join(parameters), parameters, engine, 2)
    exact = poisson_information(lambda *k: birth_death_mean(sum(k), 0.5, TIMES), rates)
    assert_information(nominal(study), exact)


def test_a_distribution_that_travels_and_dies(engine):
    times = np.array([0.1, 1, 4, 12])
    study = make_study({"A ->": "g"}, {"A": 3000}, {"g": lognormal(1)}, list(times), engine=engine)
    found = fisher_information(study, nominal=True)
    assert_information(found["fim"], (3000 * times**2 / np.expm1(times))[:, None, None])
    assert found.attrs["states"] < 1000


@pytest.mark.parametrize("decay", [0, 0.1])
def test_a_distribution_that_travels_under_an_input(engine, decay):
    """Short series suit laws that spread. This one moves by many times its width."""
    reactions = {"-> A": "k * (1 + 0.9 * sin(t))", "-> B": "r", "A ->": f"{decay}"}
    times, parameters = np.array([1, 4, 9]), {"k": lognormal(30), "r": lognormal(8)}

    def mean(k, r):
        made = [integrate.quad(lambda s, t=t: (1 + 0.9 * np.sin(s)) * np.exp(decay * (s - t)), 0, t)[0] for t in times]
        return np.array([k * np.array(made), r * times])

    study = make_study(reactions, {"A": 0, "B": 0}, parameters, times.tolist(), engine=engine)
    assert_information(nominal(study), poisson_information(mean, [30, 8]))


def test_molecules_that_flow_round_a_cycle_under_an_input(engine):
    """The generator's eigenvalues lie far from the real axis, where too short a series is unstable."""
    reactions, times = {"-> A": "k * (1 + 0.7 * sin(t / 2))", "A -> B": "r", "B ->": "1"}, [3, 6, 12]

    def mean(k, r):
        def slope(t, x):
            return k * (1 + 0.7 * np.sin(t / 2)) - r * x[0], r * x[0] - x[1]

        return integrate.solve_ivp(slope, (0, 12), [0, 0], "DOP853", times, rtol=1e-12, atol=1e-12).y

    study = make_study(reactions, {"A": 0, "B": 0}, {"k": lognormal(25), "r": lognormal(1)}, times, engine=engine)
    assert_information(nominal(study), poisson_information(mean, [25, 1]))


def test_two_molecules_react_at_the_rate_itself(engine):
    study = make_study({"2 A -> B": "k"}, {"A": 2, "B": 0}, {"k": lognormal(0.7)}, list(TIMES), engine=engine)
    assert_information(nominal(study), ((0.7 * TIMES) ** 2 / np.expm1(0.7 * TIMES))[:, None, None])


@pytest.mark.parametrize("species", [1, 2])
@pytest.mark.parametrize(
    ("law", "shape", "points"),
    [
        ("k * (1 + 0.9 * sin(3 * t))", lambda t: 1 + 0.9 * np.sin(3 * t), []),
        ("k * 1000 * step(t - 1) * step(1.001 - t)", lambda t: 1000.0 * (1 <= t <= 1.001), [1, 1.001]),
        (
            "k * 2000 * max(0, 1 - abs(t - 1.3) / 0.0005)",
            lambda t: 2000 * max(0, 1 - abs(t - 1.3) / 5e-4),
            [1.2995, 1.3, 1.3005],
        ),
        (
            "k * (0.1 + 900 * exp(-((t - 5) / 0.001)^2))",
            lambda t: 0.1 + 900 * np.exp(-(((t - 5) / 1e-3) ** 2)),
            [4.99, 5, 5.01],
        ),
    ],
    ids=["oscillation", "square pulse", "triangle", "gaussian"],
)
def test_inputs(engine, species, law, shape, points):
    def mean(k):
        flux = [
            integrate.quad(
                lambda s, t=t: shape(s) * np.exp((s - t) / 2), 0, t, points=[p for p in points if p < t] or None
            )[0]
            for t in TIMES
        ]
        return k * np.array(flux)

    assert_information(nominal(driven(law, {"k": lognormal(6)}, engine, species)), poisson_information(mean, [6]))


@pytest.mark.parametrize("species", [1, 2])
def test_unknown_switch_times(engine, species):
    parameters = {"k": lognormal(9), "on": lognormal(1), "span": {"prior": "uniform", "low": 2, "high": 5}}
    found = fisher_information(driven("k * (step(t - on) - step(t - on - span))", parameters, engine, species))

    def mean(k, on, span):
        return birth_death_mean(k, 0.5, (TIMES - on).clip(0)) - birth_death_mean(k, 0.5, (TIMES - on - span).clip(0))

    exact = [poisson_information(mean, theta, logarithmic=[True, True, False]) for theta in found["theta"]]
    assert_information(found["fim"], exact)


def test_two_unknown_switches_at_the_same_time(engine):
    parameters = {"a": lognormal(1), "b": lognormal(1)}

    def mean(a, b):
        return birth_death_mean(3, 0.5, (TIMES - a).clip(0)) + birth_death_mean(7, 0.5, (TIMES - b).clip(0))

    study = driven("3 * step(t - a) + 7 * step(t - b)", parameters, engine, 1)
    assert_information(nominal(study), poisson_information(mean, [1, 1]))


def test_a_parameter_that_is_zero_still_informs(engine):
    parameters = {"extra": {"prior": "normal", "mean": 0, "sd": 1}}
    study = make_study(
        {"-> A": "5", "-> A ": "extra", "-> B": "4"}, {"A": 0, "B": 0}, parameters, [1, 3], engine=engine
    )
    assert_information(nominal(study), np.array([1, 3])[:, None, None] / 5)


def test_missed_molecules_with_an_unknown_efficiency(engine):
    assays = {"dim": {"observe": ["rna"], "noise": {"kind": "binomial", "efficiency": "e"}}}
    study = birth_death(engine=engine, assays=assays, parameters={"e": lognormal(0.6, 0.05)})
    exact = poisson_information(lambda k, g, e: e * birth_death_mean(k, g, TIMES), [10, 0.5, 0.6])
    assert_information(nominal(study), exact)


@pytest.mark.parametrize("species", [1, 2])
def test_a_stationary_start_and_a_step(engine, species):
    times = np.array([0, 1, 4])
    study = driven(
        "k + extra * step(t)", {"k": lognormal(40), "extra": lognormal(9)}, engine, species, times, start="stationary"
    )
    exact = poisson_information(lambda k, extra: 2 * k + birth_death_mean(extra, 0.5, times), [40, 9])
    assert_information(nominal(study), exact)


def test_a_stationary_bursting_gene_is_poisson_beta(engine):
    counts, theta = np.arange(120), np.array([0.4, 1.5, 45])

    def log_law(on, off, k):
        kummer = np.log(special.hyp1f1(off, on + off + counts, k)) - k
        return (
            counts * np.log(k)
            - special.gammaln(counts + 1)
            + special.betaln(on + counts, off)
            - special.betaln(on, off)
            + kummer
        )

    scores = np.array([(log_law(*theta + step) - log_law(*theta - step)) / 2e-5 for step in 1e-5 * np.diag(theta)])
    reactions = {"Off -> On": "on", "On -> Off": "off", "On -> On + rna": "k", "rna ->": "1"}
    parameters = dict(zip(["on", "off", "k"], map(lognormal, theta), strict=True))
    study = make_study(
        reactions, {"Off": 1, "On": 0, "rna": 0}, parameters, [0, 5], observe=["rna"], start="stationary", engine=engine
    )
    assert_information(nominal(study), [(scores * np.exp(log_law(*theta))) @ scores.T] * 2)


def test_a_capacity_is_not_passed(engine):
    reactions = {"-> A": {"propensity": "k * (N - A)"}}
    study = make_study(
        reactions,
        {"A": 0},
        {"k": lognormal(0.3), "N": 4},
        list(TIMES),
        engine=engine,
        conditions={"four": {}, "nine": {"N": 9}},
    )
    each = (0.3 * TIMES) ** 2 / np.expm1(0.3 * TIMES)
    assert_information(nominal(study), np.outer([4, 9], each)[..., None, None])


def test_information_that_lies_in_a_rare_event(engine):
    study = make_study(
        {"G -> 40 A": "k", "A ->": "1"}, {"G": 1, "A": 0}, {"k": lognormal(1e-9)}, [1], observe=["A"], engine=engine
    )
    assert_information(
        nominal(study), [[[1e-9 * integrate.quad(lambda age: stats.binom.sf(0, 40, np.exp(-age)), 0, 1)[0]]]]
    )


def test_a_parameter_that_no_assay_sees_has_no_information(engine):
    reactions = {"-> A": "5", "-> B": "k", "B ->": "1"}
    found = nominal(make_study(reactions, {"A": 0, "B": 0}, {"k": lognormal(8)}, [1, 2], observe=["A"], engine=engine))
    assert np.abs(found).max() < 1e-7


def test_a_chain_with_two_ends_has_no_stationary_law(engine):
    study = make_study(
        {"A -> B": "k", "A -> C": "k"},
        {"A": 1, "B": 0, "C": 0},
        {"k": lognormal(1)},
        [1],
        start="stationary",
        engine=engine,
    )
    with pytest.raises(InputError, match="no unique stationary law"):
        nominal(study)

"""Random small studies, to try the solver on networks that it was not tuned to."""

from typing import Any

import numpy as np

from adaptive_oed.study import Study

# Shapes of an input over the time 0 to 10; {} is a random time within it.
INPUTS = [
    "1",
    "1",
    "0.05 + step(t - {})",
    "step({} - t)",
    "1 + 0.9 * sin({} * t)",
    "0.02 + 5 * exp(-(4 * (t - {}))^2)",
    "max(0.1, 2 - abs(t - {}))",
    "exp(-t / {})",
]


def random_study(seed: int, *, largest_mean: float = 60, plain: bool = False) -> Study:
    """One or two counted species, perhaps a hidden gene, feedback, bursts, dimers and a varying input.

    Unless `plain`, it may also start stationary, or have missed molecules.
    """
    random = np.random.default_rng(seed)
    parameters: dict[str, Any] = {}
    reactions: list[dict[str, str]] = []

    def rate(low: float, high: float) -> str:
        name, value = f"k{len(parameters)}", float(np.exp(random.uniform(np.log(low), np.log(high))))
        unknown = not parameters or random.random() < 0.6
        parameters[name] = {"prior": "lognormal", "median": value, "sigma": 0.4} if unknown else value
        return name

    def add(equation: str, law: str, kind: str = "rate") -> None:
        reactions.append({"equation": equation, kind: law})

    species = {"A": int(random.choice([0, 0, 3, largest_mean / 2]))}
    decay = float(np.exp(random.uniform(np.log(0.1), np.log(5))))
    add("A ->", rate(decay, decay))
    burst = int(random.choice([1, 1, 1, 3]))
    birth = f"{rate(0.01 * decay, largest_mean * decay / burst)} * u"
    two = random.random() < 0.5
    if two:
        species["B"] = 0
        add("B ->", rate(0.5, 2))
        add(str(random.choice(["A -> B", "A -> A + B"])), rate(0.02, 0.5))
        if random.random() < 0.4:
            add("2 A -> B", rate(0.001, 0.05))
    if random.random() < 0.4:
        repressor = "B" if two else "A"
        threshold = rate(2, 20) + (" * (0.2 + u)" if random.random() < 0.4 else "")
        birth += f" / (1 + ({repressor} / ({threshold}))^2)"
    if random.random() < 0.5:
        species |= {"Off": 1, "On": 0}
        add("Off -> On", rate(0.003, 30))
        add("On -> Off", rate(0.1, 300 if not two else 30))
        add(f"On -> On + {burst} A", birth)
    else:
        add(f"-> {burst} A", birth)

    choices = [["A"], ["B"], ["A", "B"], ["A + B"]] if two else [["A"]]
    assay: dict[str, Any] = {"observe": choices[random.integers(len(choices))]}
    extras = random.random(2) if not plain else np.ones(2)
    if extras[0] < 0.2:
        assay["noise"] = {"kind": "binomial", "efficiency": random.uniform(0.2, 0.9)}
    return Study.model_validate(
        {
            "name": f"Random network {seed}",
            "reactions": reactions,
            "species": species,
            "start": "stationary" if extras[1] < 0.2 else "counts",
            "parameters": parameters,
            "inputs": {"u": str(random.choice(INPUTS)).format(round(random.uniform(0.5, 6), 2))},
            "assays": {"count": assay},
            "design": {"times": np.geomspace(0.03, 10, 40)[np.unique(random.integers(40, size=6))].tolist(), "seed": seed},
            "solver": {"cache": False},
        }
    )

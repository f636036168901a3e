import math
from contextlib import suppress

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from adaptive_oed import InputError
from adaptive_oed.model.tapes import compile_tape
from adaptive_oed.study.equations import parse_equation
from adaptive_oed.study.expressions import TIME, Parsed, parse

VALUES = {"x": 2.0, "lambda": 3.0, "E": 5.0, "I": 7.0, "S": 0.5, "Sa": 11.0, "gamma": 0.25, "κ": 4.0}
SYMBOLS = [sympy.Symbol(name) for name in VALUES]
NAMES = {symbol.name: Parsed(symbol) for symbol in [*SYMBOLS, TIME]}


def evaluate(expression, time=1.5, **changes):
    parameters = np.array([list((VALUES | changes).values())])
    return compile_tape([expression], SYMBOLS).over_times(parameters, np.array([time])).item()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1 + 2 * x ^ 3", 17),
        ("-x^2", -4),
        ("x ** -1", 0.5),
        ("x^lambda^x", 512),
        ("12 / x / lambda", 2),
        ("x - lambda - E", -6),
        ("E * I + S * Sa + gamma + κ", 44.75),
        ("1.5e1 + .5 + 2.", 17.5),
        ("max(x, lambda, 1) + min(x, S)", 3.5),
        ("abs(x - E) * sqrt(κ)", 6),
        ("step(t - 1.5) + 2 * step(t - 2)", 1),
        ("exp(log(x)) * sin(t) + cos(t)", 2 * math.sin(1.5) + math.cos(1.5)),
        ("step(t - 5) * log(t - 5)", 0),
    ],
)
def test_values(text, value):
    assert evaluate(parse(text, NAMES).expression) == pytest.approx(value)


formulas = st.recursive(
    st.sampled_from(["x", "S", "t", "0.7", "2"]),
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from("+*/"), inner),
        st.builds("{}({}, {})".format, st.sampled_from(["max", "min"]), inner, inner),
        st.builds(str.format, st.sampled_from(["exp(-{})", "sqrt({})", "({})^S", "(2 + sin({}))"]), inner),
    ),
    max_leaves=6,
)


@given(formulas)
def test_derivatives_match_differences(text):
    expression = parse(text, NAMES).expression
    slope = (evaluate(expression, x=1.23457 + 1e-6) - evaluate(expression, x=1.23457 - 1e-6)) / 2e-6
    assert evaluate(expression.diff(SYMBOLS[0]), x=1.23457) == pytest.approx(slope, rel=1e-5, abs=1e-7)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gama * 2", "unknown name 'gama' at character 1.*Did you mean 'gamma'"),
        ("2 x", "expected an operator"),
        ("(x + 1", "expected '\\)' at the end"),
        ("", "expected a number"),
        ("exp(x, 1)", "exp takes one argument"),
        ("max(x)", "two or more"),
        ("x / 0", "division by zero"),
        ("9^9^9^9", "constant is infinite"),
        ("1e999", "constant is infinite"),
        ("sqrt(-1)", "complex"),
        ("__import__('os')", "unknown name '__import__'"),
        ("x.real", "expected an operator"),
        ("(" * 10_000 + "x" + ")" * 10_000, "nested more than"),
        ("+".join(["x"] * 100_000), "more than 5000 symbols"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        parse(text, NAMES)


TOKENS = [*"xt09()+-*/^,", "1e308", "exp(", "log(", "step(", "max(", "abs(", "sin("]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(TOKENS), max_size=12))
def test_any_text_parses_or_is_refused(tokens):
    with suppress(InputError):
        assert isinstance(evaluate(parse(" ".join(tokens), NAMES).expression), float)


def test_equations():
    assert parse_equation("2 A + S -> 3Sa + A", ["A", "S", "Sa"]) == ({"A": 2, "S": 1}, {"Sa": 3, "A": 1})
    assert parse_equation("-> A + A", ["A"]) == ({}, {"A": 2})


@pytest.mark.parametrize(
    ("text", "message"),
    [("A <-> B", "each way"), ("A = B", "one '->'"), ("A -> b", "Did you mean 'B'"), ("0.5 A ->", "1 to 9999")],
)
def test_bad_equations(text, message):
    with pytest.raises(InputError, match=message):
        parse_equation(text, ["A", "B"])

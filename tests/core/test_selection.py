import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradviz.core.errors import InputError
from gradviz.core.selection import MODES, explain_no_match, matches, select

NAMES = [
    f"{layer}/{part}" for layer in ("hidden1", "hidden2", "hidden3", "out") for part in ("kernel", "bias")
]


def test_each_mode_has_its_own_rule():
    assert matches(NAMES, "UT/K", "text") == {"out/kernel": (1, 5)}
    assert list(matches(NAMES, "[12]/b", "regex")) == ["hidden1/bias", "hidden2/bias"]
    assert list(matches(NAMES, "o", "scope")) == ["out/kernel", "out/bias"]
    assert matches(NAMES, "kernel", "scope") == {}


@pytest.mark.parametrize(
    ("pattern", "mode", "reason", "offer"),
    [
        ("[12]", "scope", "from the start of the name", ("hidden[12]", "scope", 4)),
        ("1|2", "scope", "from the start of the name", ("hidden(?:1|2)", "scope", 4)),
        ("Hidden1", "regex", "letter case", ("Hidden1", "text", 2)),
        ("hidden[12]", "text", "letter for letter", ("hidden[12]", "regex", 4)),
        ("out/bias:0", "regex", "no ':0'", ("out/bias", "regex", 1)),
        ("model/out", "scope", "first scope", ("out", "scope", 2)),
        ("hid*/bias", "regex", "'*' repeats", ("hid.*/bias", "regex", 3)),
        ("kernal", "text", "matches no variable", ("kernel", "text", 4)),
    ],
)
def test_no_match_says_why_and_offers_what_would(pattern, mode, reason, offer):
    explanation = explain_no_match(NAMES, pattern, mode)
    first = explanation.suggestions[0]
    assert reason in explanation.reason
    assert (first.pattern, first.mode, first.count) == offer


def test_an_empty_selection_and_a_bad_regex_are_input_errors():
    with pytest.raises(InputError, match=re.escape("'hidden[12]' matches 4")):
        select(NAMES, "[12]", "scope")
    with pytest.raises(InputError, match="unterminated character set"):
        select(NAMES, "[12", "regex")


@given(st.text("hiden12/kbK[]()|*.^$\\: ", max_size=7), st.sampled_from(MODES))
def test_any_pattern_selects_or_is_explained_truthfully(pattern, mode):
    try:
        found = matches(NAMES, pattern, mode)
    except InputError:
        assert mode != "text"
        return
    rule = {"text": lambda p, n: p.lower() in n.lower(), "regex": re.search, "scope": re.match}[mode]
    assert list(found) == [name for name in NAMES if rule(pattern, name)]
    if not found:
        for offer in explain_no_match(NAMES, pattern, mode).suggestions:
            assert len(matches(NAMES, offer.pattern, offer.mode)) == offer.count > 0


def test_a_models_name_may_come_first_but_a_part_of_it_widens_no_choice():
    assert matches(NAMES, "net/out/k", "scope", model="net") == {"out/kernel": (-4, 5)}
    assert select(NAMES, "out", "regex", model="outliner") == ["out/kernel", "out/bias"]
    assert select(NAMES, "^(?!hidden).*", "regex", model="net") == ["out/kernel", "out/bias"]
    assert select(["a", "critic/b"], "critic", "scope", model="critic") == ["a", "critic/b"]


@given(
    st.sampled_from(MODES),
    st.sampled_from(NAMES),
    st.text("abc_1", min_size=1, max_size=6),
    st.integers(0, 14),
)
def test_each_start_of_a_whole_name_finds_it(mode, name, model, length):
    assert name in matches(NAMES, f"{model}/{name[:length]}".rstrip("/"), mode, model=model)

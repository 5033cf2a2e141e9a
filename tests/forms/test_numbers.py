from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sectionbot.forms.numbers import number_text, read_number


@pytest.mark.parametrize(
    ("meant", "spellings"),
    [
        (1204.5, ["1204.50", "1204,50", "1.204,50", "1,204.50", "1 204,50", "1\u202f204,50", "1’204.50", " +1204.5 "]),
        (-1204.5, ["-1.204,50", "−1204.5", "(1,204.50)", "1.204,50-", "- 1204.5"]),
        (1204500, ["1.204.500", "1,204,500", "12,04,500", "1204500.00", "1.2045e6", "１２０４５００"]),
        (1204, ["1 204", "1'204", "1.204,00"]),
        (0.125, ["0.125", "0,125", ".125"]),
        (1.204, ["1.2040", "1,2040"]),
        (1234.567, ["1234,567", "1,234.567"]),
        (123456789012345678, ["123456789012345678"]),
    ],
)
def test_each_country_is_read_rightly(meant, spellings):
    assert [repr(read_number(each)) for each in spellings] == [repr(meant)] * len(spellings)


@pytest.mark.parametrize(
    ("why", "spellings"),
    [
        ("two ways. Write -?1204 or -?1.2040", ["1.204", "1,204", "-1,204"]),
        (
            "Write a number",
            ["", "€5", "5%", "10²", "1,20.50", "1.204.50", "1,2,3", "12 04", "--5", "(-5)", "nan", "1_0"],
        ),
        ("Write a number", ["1,204,50", "1.204 500,5", "0x10", "5.", "9" * 100_000]),
        ("would round", ["0.12345678901234567890", "1234567890123456.78", "1e-999"]),
        ("at most 18 digits", ["1" + "0" * 18, "1e999"]),
    ],
)
def test_what_is_unclear_is_refused(why, spellings):
    for each in spellings:
        with pytest.raises(ValueError, match=why):
            read_number(each)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.integers(-(10**15) + 1, 10**15 - 1), st.integers(0, 6), st.sampled_from([",.", ".,", " ,", "'."]))
def test_an_amount_is_never_misread_and_reads_back_as_it_is_shown(units, places, marks):
    amount = Decimal(units).scaleb(-places)
    typed = f"{amount:,f}".translate(str.maketrans(",.", marks))
    try:
        number = read_number(typed)
    except ValueError as error:
        assert "two ways" in str(error)
        assert typed[-4] in ".," and len(typed.lstrip("-")) <= 7
        number = float(amount)
    assert Decimal(repr(number)) == amount
    assert read_number(number_text(number)) == read_number(number_text(number, 0.001)) == number

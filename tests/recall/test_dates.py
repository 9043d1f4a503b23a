from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hanzo_recall.recall.dates import dates_in

WEDNESDAY = date(2024, 3, 13)


def spans(text):
    return " ".join(
        f"{first}..{last}" if first != last else str(first) for first, last, _ in dates_in(text, WEDNESDAY)[0]
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("what broke in May 2023?", "2023-05-01..2023-05-31"),
        ("in December, 2023", "2023-12-01..2023-12-31"),
        ("on 29.12.2023.", "2023-12-29"),
        ("2023-12-29", "2023-12-29"),
        ("at 2023-12-29T10:15:00Z", "2023-12-29"),
        ("during 2024-02", "2024-02-01..2024-02-29"),
        ("12/29/2023", "2023-12-29"),
        ("3/4/2023", "2023-04-03 2023-03-04"),
        ("the 3rd of June, 2022", "2022-06-03"),
        ("Sept. 5th, 2021", "2021-09-05"),
        ("on 5 May", "2023-05-05"),
        ("March 2", "2024-03-02"),
        ("in June", "2023-06-01..2023-06-30"),
        ("in 2022", "2022-01-01..2022-12-31"),
        ("between May 1 and May 4, 2022", "2022-05-01..2022-05-04"),
        ("from 1 May 2022 to 3 June 2022", "2022-05-01..2022-06-03"),
        ("today", "2024-03-13"),
        ("yesterday's deploy", "2024-03-12"),
        ("last Wednesday", "2024-03-06"),
        ("on Monday", "2024-03-11"),
        ("on Wednesday", "2024-03-13"),
        ("what did we do Monday?", "2024-03-11"),
        ("on 12/29", "2023-12-29"),
        ("Friday's outage", "2024-03-08"),
        ("the day before yesterday", "2024-03-11"),
        ("over the weekend", "2024-03-09..2024-03-10"),
        ("summer 2022", "2022-06-01..2022-08-31"),
        ("in the fall of 2021", "2021-09-01..2021-11-30"),
        ("winter 2023", "2022-12-01..2023-02-28 2023-12-01..2024-02-29"),
        ("last summer", "2023-06-01..2023-08-31"),
        ("last spring", "2023-03-01..2023-05-31"),
        ("this spring", "2024-03-01..2024-05-31"),
        ("what in 2022 was slow", "2022-01-01..2022-12-31"),
        ("last week", "2024-03-04..2024-03-10"),
        ("this week", "2024-03-11..2024-03-13"),
        ("last month", "2024-02-01..2024-02-29"),
        ("last year", "2023-01-01..2023-12-31"),
        ("3 days ago", "2024-03-10"),
        ("two weeks ago", "2024-02-25..2024-03-02"),
        ("in the last 3 days", "2024-03-10..2024-03-13"),
        ("the past week", "2024-03-06..2024-03-13"),
        ("last week, as of 6 November 2023", "2023-11-06"),
    ],
)
def test_a_date_is_read(text, expected):
    assert spans(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "port 2023",
        "in 2048 byte blocks",
        "in 2000 ms",
        "in 2020 rows",
        "in 2048",
        "on Mondays",
        "every Monday",
        "on 1/2 of the nodes",
        "always on 24/7",
        "step 2 may fail",
        "this may work",
        "a batch of 2000",
        "CVE-2023-12",
        "logs/2023-05-08.txt",
        "version 1.12.2023.4",
        "31.02.2023",
        "2023-00",
        "the past 999 years",
        "the last monthly report",
        "2023-01-01 2023-01-02 2023-01-03 2023-01-04 2023-01-05",
    ],
)
def test_what_is_no_date_names_none(text):
    assert spans(text) == ""


def test_a_date_is_not_left_to_be_searched_for():
    assert dates_in("Deploys of Last Week", WEDNESDAY)[1].split() == ["Deploys", "of"]


WORDS = "in on last this past ago between and from to may dec 0 31 999 1900 2099 years week today , . / -".split()  # noqa: SIM905


@given(st.lists(st.sampled_from(WORDS), max_size=8), st.sampled_from([" ", ""]), st.dates())
def test_no_text_or_day_is_an_error(words, joint, today):
    assert all(first <= last for first, last, _ in dates_in(joint.join(words), today)[0])

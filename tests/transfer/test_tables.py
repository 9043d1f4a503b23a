import pytest

from hanzo_recall.transfer.importing import import_path
from tests.harness import contents
from tests.transfer.stored import live, write


async def column(service, cells, heading="size", delimiter=","):
    rows = [f'row {n}{delimiter}"{cell}"' for n, cell in enumerate(cells)]
    report = await import_path(service, write("a.csv", "\n".join([f"content{delimiter}{heading}", *rows])))
    assert report["problems"] == []
    stored = await live(service)
    return [stored[f"row {n}"]["metadata"][heading] for n in range(len(cells))]


@pytest.mark.parametrize("table", ["content,size\nsmall,2\nbig,10\n", "name,size\nsmall,2\nbig,10\n"])
async def test_where_compares_a_column_of_numbers(service, table):
    await import_path(service, write("a.csv", table))
    for condition in {"gt": 5}, 10:
        [found] = contents(await service.recall(where={"size": condition}))
        assert "big" in found


@pytest.mark.parametrize(
    ("delimiter", "cells", "values"),
    [
        (",", ["2", "-3", "0", "2.50", ".5", "1.5E+10", "n/a"], [2, -3, 0, 2.5, 0.5, 1.5e10, "n/a"]),
        (",", ["1,234", "1.234", "1,234,567.5"], [1234, 1.234, 1234567.5]),
        (",", ["2,5", "1,234"], [2.5, 1.234]),
        (";", ["2,5", "1.234", "1\u202f234,5", "−4"], [2.5, 1234, 1234.5, -4]),
        (";", ["２．５", "1.234"], [2.5, 1.234]),
    ],
)
async def test_numbers_are_read_as_spreadsheets_write_them(service, delimiter, cells, values):
    found = await column(service, cells, delimiter=delimiter)
    assert [(value, type(value)) for value in found] == [(value, type(value)) for value in values]


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("code", ["12", "007"]),
        ("id", ["12", "1234567890123456789"]),
        ("contact", ["+15551234567", "5551234567"]),
        ("python", ["3.10", "3.11.7"]),
        ("host", ["192.168.100.200"]),
        ("Version", ["3.10", "3.1"]),
        ("commit", ["12e345", "1e5", "nan", "1_000"]),
    ],
)
async def test_codes_stay_as_typed(service, heading, cells):
    assert await column(service, cells, heading) == cells


async def test_a_number_that_can_be_read_in_two_ways_is_reported(service):
    report = await import_path(service, write("a.csv", "content;size\nA;1.234\nB;7\n"))
    assert [problem["place"] for problem in report["problems"]] == ["line 2"]
    assert "write it as 1234 or 1.2340" in report["problems"][0]["reason"]
    assert list(await live(service)) == ["B"]

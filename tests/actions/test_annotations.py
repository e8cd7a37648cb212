"""Annotations that combine the types which JSON lacks."""

from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from typing import Literal
from uuid import UUID

import pytest

from orchestrator.actions.annotations import converter_for

ID = UUID(int=7)
Plan = Enum("Plan", {"FREE": "free"})


@pytest.mark.parametrize(
    ("annotation", "given", "wanted"),
    [
        (date | datetime, "2027-01-31T10:00:00", datetime(2027, 1, 31, 10)),
        (date | datetime, "2027-01-31", date(2027, 1, 31)),
        (UUID | Decimal | None, "1.10", Decimal("1.10")),
        (UUID | Decimal | None, None, None),
        (Decimal | list[Decimal], ["1.10"], [Decimal("1.10")]),
        (list[Decimal] | Decimal, "1.10", Decimal("1.10")),
        (list[Decimal] | Decimal, Decimal("1.10"), Decimal("1.10")),
        (list[Decimal] | list[str], ["1.10"], ["1.10"]),
        (list[Decimal] | list[str], [1.5], [Decimal("1.5")]),
        (Decimal | dict, {"a": 1}, {"a": 1}),
        (Decimal | Literal["all"], "all", "all"),
        (Decimal | Plan, "free", "free"),
        (tuple[Decimal, ...], [1.5, "2"], (Decimal("1.5"), Decimal(2))),
        (tuple[str, Decimal], ["1", "2"], ("1", Decimal(2))),
        (set[UUID], [str(ID), ID], {ID}),
        (frozenset[UUID] | None, [str(ID)], frozenset({ID})),
    ],
)
def test_a_value_becomes_what_is_annotated(annotation, given, wanted):
    assert repr(converter_for(annotation, print)(given)) == repr(wanted)


@pytest.mark.parametrize(
    ("annotation", "given"),
    [(date | Decimal, "soon"), (list[Decimal] | Decimal | None, "ten"), (tuple[str, Decimal], ["a", 1, 2])],
)
def test_a_value_that_cannot_is_refused(annotation, given):
    with pytest.raises(ValueError, match=r"no member|longer"):
        converter_for(annotation, print)(given)

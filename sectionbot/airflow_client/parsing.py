"""Turns the JSON of an answer into models."""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from sectionbot.airflow_client.errors import AirflowUnreachable
from sectionbot.airflow_client.paging import Page

Model = TypeVar("Model", bound=BaseModel)


class _Counted(BaseModel):
    total_entries: int


def parse(model: type[Model], answer: Any) -> Model:
    try:
        return model.model_validate(answer)
    except ValidationError as error:
        problem = error.errors()[0]
        raise AirflowUnreachable(f"Airflow sent an unreadable answer: {problem['loc']}: {problem['msg']}") from None


def parse_all(model: type[Model], answer: Any, field: str) -> list[Model]:
    if not isinstance(rows := (answer or {}).get(field), list):
        raise AirflowUnreachable(f"Airflow's answer holds no list of {field}.")
    return [parse(model, row) for row in rows]


def parse_page(model: type[Model], answer: Any, field: str) -> Page[Model]:
    return Page(parse_all(model, answer, field), parse(_Counted, answer).total_entries)

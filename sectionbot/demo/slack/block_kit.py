"""Checks blocks against Slack's limits. It knows only the part of Block Kit that the stand-in draws."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from sectionbot.demo.slack.errors import Misuse

# Slack's threshold is unpublished; the smallest refusal on record was of 11,341 characters.
MESSAGE_BLOCKS_CHARACTERS = 11_000
VIEW_BYTES = 250_000

Id = Annotated[str, Field(min_length=1, max_length=255)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class PlainText(Strict):
    type: Literal["plain_text"]
    text: str = Field(min_length=1, max_length=3000)
    emoji: bool = True

    def __len__(self) -> int:
        return len(self.text)


class Mrkdwn(Strict):
    type: Literal["mrkdwn"]
    text: str = Field(min_length=1, max_length=3000)
    verbatim: bool = False

    def __len__(self) -> int:
        return len(self.text)


Text = Annotated[PlainText | Mrkdwn, Field(discriminator="type")]


def _unique(name: str, values: Iterable[str | None]) -> None:
    if repeated := [value for value, count in Counter(values).items() if value and count > 1]:
        raise ValueError(f"{name} {repeated[0]!r} is used twice")


class Option(Strict):
    text: Text = Field(max_length=75)
    value: str = Field(min_length=1, max_length=150)
    description: Text | None = Field(None, max_length=75)


class MenuOption(Option):
    text: PlainText = Field(max_length=75)


class Element(Strict):
    action_id: Id | None = None


class Button(Element):
    type: Literal["button"]
    text: PlainText = Field(max_length=75)
    value: str | None = Field(None, min_length=1, max_length=2000)
    style: Literal["primary", "danger"] | None = None


class TextInput(Element):
    type: Literal["plain_text_input"]
    placeholder: PlainText | None = Field(None, max_length=150)
    initial_value: str | None = Field(None, max_length=3000)
    multiline: bool = False
    max_length: int = Field(3000, ge=1, le=3000)


class FileInput(Element):
    type: Literal["file_input"]
    max_files: int = Field(10, ge=1, le=10)


class Choice(Element):
    type: Literal["checkboxes"]
    options: list[Option] = Field(min_length=1, max_length=10)
    initial_option: Option | None = None
    initial_options: list[Option] | None = Field(None, min_length=1)

    @model_validator(mode="after")
    def _starts_from_its_own_options(self) -> Self:
        _unique("option value", (option.value for option in self.options))
        if self.initial_option if self.type in ("checkboxes", "multi_static_select") else self.initial_options:
            raise ValueError(f"{self.type} takes the other of initial_option and initial_options")
        initials = [self.initial_option] if self.initial_option else self.initial_options or []
        if any(initial not in self.options for initial in initials):
            raise ValueError("an initial option must equal one of the options")
        return self


class StaticSelect(Choice):
    type: Literal["static_select", "multi_static_select"]  # type: ignore[assignment]
    options: list[Option] = Field(min_length=1, max_length=100)
    placeholder: PlainText | None = Field(None, max_length=150)


class ExternalSelect(Element):
    type: Literal["external_select"]
    placeholder: PlainText | None = Field(None, max_length=150)
    initial_option: MenuOption | None = None
    min_query_length: int = Field(3, ge=0)


class DatePicker(Element):
    type: Literal["datepicker"]
    placeholder: PlainText | None = Field(None, max_length=150)
    initial_date: str | None = Field(None, pattern=r"^\d{4}-\d\d-\d\d$")


class TimePicker(Element):
    type: Literal["timepicker"]
    placeholder: PlainText | None = Field(None, max_length=150)
    initial_time: str | None = Field(None, pattern=r"^([01]\d|2[0-3]):[0-5]\d$")


class DateTimePicker(Element):
    type: Literal["datetimepicker"]
    initial_date_time: int | None = Field(None, ge=10**9, lt=10**10)


Picker = DatePicker | TimePicker | DateTimePicker
Control = Annotated[Button | Choice | StaticSelect | ExternalSelect, Field(discriminator="type")]


class Block(Strict):
    block_id: Id | None = None


class Section(Block):
    type: Literal["section"]
    text: Text | None = None
    fields: list[Annotated[Text, Field(max_length=2000)]] | None = Field(None, min_length=1, max_length=10)
    accessory: Control | None = None

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not (self.text or self.fields):
            raise ValueError("a section needs text or fields")
        return self


class Header(Block):
    type: Literal["header"]
    text: PlainText = Field(max_length=150)


class Context(Block):
    type: Literal["context"]
    elements: list[Text] = Field(min_length=1, max_length=10)


class Actions(Block):
    type: Literal["actions"]
    elements: list[Control] = Field(min_length=1, max_length=25)

    @model_validator(mode="after")
    def _ids_differ(self) -> Self:
        _unique("action_id", (element.action_id for element in self.elements))
        return self


class Input(Block):
    type: Literal["input"]
    label: PlainText = Field(max_length=2000)
    element: TextInput | FileInput | Picker | Choice | StaticSelect | ExternalSelect = Field(discriminator="type")
    hint: PlainText | None = Field(None, max_length=2000)
    optional: bool = False
    dispatch_action: bool = False


class Cell(Strict):
    type: Literal["raw_text"]
    text: str = Field(min_length=1)


class ColumnSetting(Strict):
    align: Literal["left", "center", "right"] = "left"
    is_wrapped: bool = False


class Table(Block):
    type: Literal["table"]
    rows: list[Annotated[list[Cell], Field(min_length=1, max_length=20)]] = Field(min_length=1, max_length=100)
    column_settings: list[ColumnSetting] = Field([], max_length=20)


AnyBlock = Annotated[Section | Header | Context | Actions | Input | Table, Field(discriminator="type")]


class MessageBlocks(Strict):
    blocks: list[AnyBlock] = Field(max_length=50)

    @model_validator(mode="after")
    def _ids_differ(self) -> Self:
        _unique("block_id", (block.block_id for block in self.blocks))
        return self

    @model_validator(mode="after")
    def _tables_are_allowed(self) -> Self:
        if sum(isinstance(block, Table) for block in self.blocks) > (0 if isinstance(self, Home) else 1):
            raise ValueError("a message takes one table, and a view takes none")
        return self


class Home(MessageBlocks):
    type: Literal["home"]
    blocks: list[AnyBlock] = Field(max_length=100)
    callback_id: str = Field("", max_length=255)
    private_metadata: str = Field("", max_length=3000)


class Modal(Home):
    type: Literal["modal"]  # type: ignore[assignment]
    title: PlainText = Field(max_length=24)
    submit: PlainText | None = Field(None, max_length=24)
    close: PlainText | None = Field(None, max_length=24)

    @model_validator(mode="after")
    def _inputs_can_be_submitted(self) -> Self:
        if not self.submit and any(isinstance(block, Input) for block in self.blocks):
            raise ValueError("a view with an input block needs submit")
        return self


class Suggestions(Strict):
    options: list[MenuOption] = Field(max_length=100)


def check(model: type[Strict], value: Any, code: str = "invalid_arguments") -> None:
    try:
        model.model_validate(value)
    except ValidationError as error:
        problems = (f"{each['msg']} [json-pointer:/{'/'.join(map(str, each['loc']))}]" for each in error.errors())
        raise Misuse(code, *problems) from error


def check_message_blocks(blocks: Any) -> None:
    check(MessageBlocks, {"blocks": blocks}, "invalid_blocks")
    if len(json.dumps(blocks, ensure_ascii=False, separators=(",", ":"))) > MESSAGE_BLOCKS_CHARACTERS:
        raise Misuse("msg_blocks_too_long")


def check_view(model: type[Home], view: Any) -> None:
    if len(json.dumps(view, ensure_ascii=False).encode()) > VIEW_BYTES:
        raise Misuse("view_too_large")
    check(model, view)

"""Defines the records that a marker and a release keep in XComs. Tasks load it, so it uses no other library."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, astuple, dataclass, field, fields, replace
from datetime import datetime
from typing import Any, Self, TypeVar

from sectionbot.errors import SectionbotError
from sectionbot.forms.form import Form, FormError
from sectionbot.sections.address import MarkerAddress
from sectionbot.sections.graph import Bounds, Graph, Node

MARKER_OPERATOR = "OnDemandSectionOperator"
"""A marker's `operator` in Airflow's REST API, subclasses included."""
# A release's owner begins with one of these, and goes on with the offer's id or the user's name.
BY_BOT = "sectionbot:"
BY_AIRFLOW_USER = "airflow:"

MANIFEST_KEY = "sectionbot_manifest"
MANIFEST_ID_KEY = "sectionbot_manifest_id"  # The guard reads this, which is far smaller than the manifest.
TABLES_KEY = "sectionbot_tables"
RELEASE_KEY = "sectionbot_release"
# These two hold a `Release` as well. Without the first record, neither unlocks a section.
ATTEMPT_KEY = "sectionbot_attempt"  # for the bot's latest clear after the release, such as a retry
PERMIT_KEY = "sectionbot_permit"  # for a person's clear of the failed tasks
STOPPED_KEY = "sectionbot_stopped"  # a `Release` of no task, which keeps the values for the clean-up after a stop
CARD_KEY = "sectionbot_card"  # the address of the card, which the bot leaves for the link in Airflow
SKIP_KEY = "skipmixin_key"

FORMAT = 1

MAX_TASKS = 20_000
MAX_EDGES = 200_000
MAX_NAME = 250  # a label, a subject, an id, a detail's name or an author
MAX_DETAILS = 50
MAX_DETAIL = 2_000
MAX_AUTHORS = 100

T = TypeVar("T")


class ManifestError(SectionbotError):
    """A manifest or release record is malformed, too large, or of a newer format."""


@dataclass(frozen=True)
class Manifest:
    """What a marker records when it executes."""

    id: str
    marker: str  # its task id
    label: str
    graph: Graph
    details: dict[str, str] = field(default_factory=dict)
    table_hashes: dict[str, str] = field(default_factory=dict)  # the SHA-256 of each detail that is a table
    subject: str | None = None
    announce: bool = True
    requested_by: tuple[str, ...] = ()
    rerun: tuple[str, ...] = ()
    unfinished_ancestors: tuple[str, ...] = ()  # A rule such as one_success lets a marker finish before these.
    skippers: tuple[str, ...] | None = None  # the branches and the like, which skip other tasks; None if not recorded
    fail_fast: bool = False
    timeout: int | None = None  # the Dag's dagrun_timeout, in seconds
    public_keys: tuple[str, ...] = ()  # The guard asked for a signature by one of these when the marker executed.
    runs_in_airflow: bool = False
    form: Form = field(default_factory=Form)

    @property
    def section(self) -> frozenset[str]:
        return self.graph.sections[self.marker]

    def to_json(self) -> dict[str, Any]:
        """Returns the value of the XCom."""
        return {
            "format": FORMAT,
            "id": self.id,
            "marker": self.marker,
            "label": self.label,
            "details": [[name, value] for name, value in self.details.items()],  # PostgreSQL reorders an object's keys
            "table_hashes": [[name, digest] for name, digest in self.table_hashes.items()],
            "subject": self.subject,
            "announce": self.announce,
            "requested_by": list(self.requested_by),
            "rerun": list(self.rerun),
            "unfinished_ancestors": list(self.unfinished_ancestors),
            "skippers": None if self.skippers is None else list(self.skippers),
            "fail_fast": self.fail_fast,
            "timeout": self.timeout,
            "public_keys": list(self.public_keys),
            "runs_in_airflow": self.runs_in_airflow,
            **({"inputs": json.dumps(self.form.params)} if self.form else {}),  # text keeps its order and its digits
            "tasks": [_changed_fields(node) for node in self.graph.nodes],
        }

    @classmethod
    def from_json(cls, value: object) -> Self:
        record = _versioned(value, "manifest")
        skippers, timeout = record.get("skippers"), record.get("timeout")
        manifest = cls(
            id=_text(record.get("id"), "id"),
            marker=_text(record.get("marker"), "marker"),
            label=_text(record.get("label"), "label"),
            graph=_graph(record.get("tasks")),
            details=dict(_detail(pair) for pair in _list(record.get("details"), "details", MAX_DETAILS)),
            table_hashes=dict(map(_detail, _list(record.get("table_hashes", []), "table_hashes", MAX_DETAILS))),
            subject=_optional_text(record.get("subject"), "subject"),
            announce=_typed(record.get("announce"), bool, "announce"),
            requested_by=_texts(record.get("requested_by"), "requested_by", MAX_AUTHORS),
            rerun=_texts(record.get("rerun"), "rerun"),
            unfinished_ancestors=_texts(record.get("unfinished_ancestors"), "unfinished_ancestors"),
            skippers=None if skippers is None else _texts(skippers, "skippers"),
            fail_fast=_flag(record, "fail_fast"),
            public_keys=_texts(record.get("public_keys", []), "public_keys"),
            runs_in_airflow=_flag(record, "runs_in_airflow"),
            form=_form(record["inputs"]) if "inputs" in record else Form(),
            timeout=None if timeout is None else _typed(timeout, int, "timeout"),
        )
        _require_known(manifest.graph, (manifest.marker, *manifest.rerun, *(manifest.skippers or ())))
        if manifest.graph[manifest.marker].bounds is None:
            raise ManifestError(f"`{manifest.marker}` is not a marker in its own manifest.")
        return manifest


@dataclass(frozen=True)
class Permit:
    """The limits of a person's clear."""

    code: str  # the approved commit, or the hash of the approved Dag file
    until: datetime | None


@dataclass(frozen=True)
class Approver:
    name: str
    email: str | None = None
    reason: str | None = None
    on_behalf_of: str | None = None  # the name of the approver whom a delegate stood in for
    broke_glass: bool = False


@dataclass(frozen=True)
class Release:
    """The record that unlocks a section. Its signature covers every other field."""

    manifest_id: str
    tasks: tuple[str, ...]  # The guard lets only these tasks run.
    owner: str
    # These let any reader prove that the release's clear has landed; see proof.py.
    witness: str | None = None
    witness_state: str | None = None
    clear_tag: str | None = None
    address: MarkerAddress | None = None
    airflow: str | None = None
    # These say which tries the release covers; see tries.py.
    issued_at: datetime | None = None
    tries: Mapping[str, int] = field(default_factory=dict)
    widths: Mapping[str, int] = field(default_factory=dict)
    repeatable: bool = False
    permit: Permit | None = None
    values: Mapping[str, Any] = field(default_factory=dict)
    approvers: tuple[Approver, ...] = ()
    signature: str | None = None

    @property
    def message(self) -> bytes:
        """The bytes that are signed."""
        return json.dumps(replace(self, signature=None).to_json(), sort_keys=True).encode()

    def to_json(self) -> dict[str, Any]:
        permit = self.permit
        optional = {
            "witness": self.witness,
            "witness_state": self.witness_state,
            "clear_tag": self.clear_tag,
            "address": self.address and list(astuple(self.address)),
            "airflow": self.airflow,
            "issued_at": self.issued_at and self.issued_at.isoformat(),
            "tries": dict(self.tries),
            "widths": dict(self.widths),
            "repeatable": self.repeatable,
            "permit": permit and {"code": permit.code, "until": permit.until and permit.until.isoformat()},
            # PostgreSQL would rewrite the numbers in an object, and so break the signature. It leaves a text alone.
            "values": self.values and json.dumps(self.values),
            "approvers": self.approvers and json.dumps([asdict(each) for each in self.approvers]),
            "signature": self.signature,
        }
        required = {"format": FORMAT, "manifest_id": self.manifest_id, "tasks": list(self.tasks), "owner": self.owner}
        return required | {name: value for name, value in optional.items() if value}

    @classmethod
    def from_json(cls, value: object) -> Self:
        record = _versioned(value, "release")
        release = cls(
            manifest_id=_text(record.get("manifest_id"), "manifest_id"),
            tasks=_texts(record.get("tasks"), "tasks"),
            owner=_text(record.get("owner"), "owner", MAX_DETAIL),
            witness=_optional_text(record.get("witness"), "witness"),
            witness_state=_optional_text(record.get("witness_state"), "witness_state"),
            clear_tag=_optional_text(record.get("clear_tag"), "clear_tag"),
            address=_address(record.get("address")),
            airflow=_optional_text(record.get("airflow"), "airflow"),
            issued_at=_time(record.get("issued_at"), "issued_at"),
            tries=_counts(record, "tries"),
            widths=_counts(record, "widths"),
            repeatable=_flag(record, "repeatable"),
            permit=_permit(record.get("permit")),
            values=_json_object(record.get("values", "{}"), "values"),
            approvers=_approvers(record.get("approvers", "[]")),
            signature=_optional_text(record.get("signature"), "signature"),
        )
        # The signature is checked against the fields that were read, so a record must hold nothing else.
        return release if release.to_json() == record else replace(release, signature=None)


def _changed_fields(value: Node | Bounds) -> dict[str, Any]:
    """Returns the fields that differ from their defaults, as JSON."""
    record: dict[str, Any] = {}
    for each in fields(value):
        held = getattr(value, each.name)
        if held == each.default:
            continue
        if isinstance(held, Bounds):
            held = _changed_fields(held)
        record[each.name] = list(held) if isinstance(held, tuple) else held
    return record


def _versioned(value: object, what: str) -> Mapping[str, Any]:
    record = _typed(value, dict, what)
    version = _typed(record.get("format"), int, "format")
    if version > FORMAT:
        raise ManifestError(
            f"The {what} has format {version}, and this sectionbot reads format {FORMAT}. "
            "Use one version of sectionbot in Airflow and in the bot."
        )
    return record


def _graph(value: object) -> Graph:
    nodes = []
    names = 0
    for record in _list(value, "tasks", MAX_TASKS):
        node = _node(_typed(record, dict, "tasks"))
        names += len(node.upstream) + len(node.width_from) + len(node.groups)
        names += len(node.bounds.until) if node.bounds else 0
        if names > MAX_EDGES:
            raise ManifestError(f"The Dag has more than {MAX_EDGES:,} dependencies.")
        nodes.append(node)
    graph = Graph(tuple(nodes))
    if len({node.task_id for node in nodes}) != len(nodes):
        raise ManifestError("The manifest lists a task twice.")
    for node in nodes:
        _require_known(graph, node.upstream)
    if len(graph.order) != len(nodes):
        raise ManifestError("The manifest's tasks form a cycle.")
    return graph


def _node(record: Mapping[str, Any]) -> Node:
    bounds, width, max_passes = record.get("bounds"), record.get("width"), record.get("max_passes")
    return Node(
        task_id=_text(record.get("task_id"), "task_id"),
        upstream=_texts(record.get("upstream", []), "upstream"),
        trigger_rule=_text(record.get("trigger_rule", Node.trigger_rule), "trigger_rule"),
        bounds=None if bounds is None else _bounds(_typed(bounds, dict, "bounds")),
        groups=_texts(record.get("groups", []), "groups"),
        mapped=_flag(record, "mapped"),
        mapped_group=_optional_text(record.get("mapped_group"), "mapped_group"),
        width=None if width is None else _typed(width, int, "width"),
        width_from=_texts(record.get("width_from", []), "width_from"),
        setup=_flag(record, "setup"),
        teardown=_flag(record, "teardown"),
        empty=_flag(record, "empty"),
        retries=_typed(record.get("retries", 0), int, "retries"),
        depends_on_past=_flag(record, "depends_on_past"),
        loop=_optional_text(record.get("loop"), "loop"),
        max_passes=None if max_passes is None else _typed(max_passes, int, "max_passes"),
    )


def _counts(record: Mapping[str, Any], name: str) -> dict[str, int]:
    return {key: _typed(count, int, name) for key, count in _typed(record.get(name, {}), dict, name).items()}


def _time(value: object, name: str) -> datetime | None:
    if value is None:
        return None
    with suppress(ValueError):
        if (time := datetime.fromisoformat(_text(value, name))).tzinfo:
            return time
    raise ManifestError(f"`{name}` must be a time with its zone.")


def _address(value: object) -> MarkerAddress | None:
    match value:
        case None:
            return None
        case [str(dag_id), str(run_id), str(task_id), int(map_index)]:
            return MarkerAddress(dag_id, run_id, task_id, map_index)
    raise ManifestError("`address` must hold a Dag, a run, a marker and a map index.")


def _permit(value: object) -> Permit | None:
    if value is None:
        return None
    record = _typed(value, dict, "permit")
    return Permit(_text(record.get("code"), "code"), _time(record.get("until"), "until"))


def _json_object(value: object, name: str) -> dict[str, Any]:
    try:
        return _typed(json.loads(_typed(value, str, name)), dict, name)
    except (ValueError, RecursionError):
        raise ManifestError(f"`{name}` must be the text of a JSON object.") from None


def _approvers(value: object) -> tuple[Approver, ...]:
    try:
        return tuple(Approver(**each) for each in json.loads(_typed(value, str, "approvers")))
    except (TypeError, ValueError, RecursionError):
        raise ManifestError("`approvers` must be the text of a JSON list of people.") from None


def _bounds(record: Mapping[str, Any]) -> Bounds:
    return Bounds(_flag(record, "children_only"), _texts(record.get("until", []), "until"))


def _form(value: object) -> Form:
    from sectionbot.forms.params import form_of  # Only a marker with inputs needs the JSON Schema library.

    try:
        return form_of(_typed(json.loads(_typed(value, str, "inputs")), dict, "inputs"))
    except (FormError, ValueError, RecursionError) as error:
        raise ManifestError(f"`inputs` cannot be used. {error}") from None


def _detail(pair: object) -> tuple[str, str]:
    match pair:
        case [name, value]:
            return _text(name, "a name in details"), _text(value, "a value in details", MAX_DETAIL)
    raise ManifestError("`details` must hold pairs of a name and a value.")


def _require_known(graph: Graph, task_ids: tuple[str, ...]) -> None:
    for task_id in task_ids:
        if task_id not in graph:
            raise ManifestError(f"The manifest names `{task_id}`, which is not among its tasks.")


def _typed(value: object, kind: type[T], name: str) -> T:
    if not isinstance(value, kind):
        raise ManifestError(f"`{name}` must be of type {kind.__name__}, not {type(value).__name__}.")
    return value


def _flag(record: Mapping[str, Any], name: str) -> bool:
    return _typed(record.get(name, False), bool, name)


def _text(value: object, name: str, limit: int = MAX_NAME) -> str:
    text = _typed(value, str, name)
    if len(text) > limit:
        raise ManifestError(f"`{name}` has {len(text):,} characters; the limit is {limit:,}.")
    return text


def _optional_text(value: object, name: str) -> str | None:
    return None if value is None else _text(value, name)


def _list(value: object, name: str, limit: int) -> list[Any]:
    items = _typed(value, list, name)
    if len(items) > limit:
        raise ManifestError(f"`{name}` has {len(items):,} entries; the limit is {limit:,}.")
    return items


def _texts(value: object, name: str, limit: int = MAX_TASKS) -> tuple[str, ...]:
    return tuple(_text(item, name) for item in _list(value, name, limit))

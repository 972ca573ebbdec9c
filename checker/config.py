"""The settings, and reading them from TOML."""

from __future__ import annotations

import datetime
import tomllib
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidationInfo,
)

from aucgap.checker.errors import AucgapError, suggestion

SOURCES = ("offline", "online", "train", "random")


def _beside_config(path: str, info: ValidationInfo) -> str:
    return str(Path((info.context or {}).get("folder", "")) / Path(path).expanduser())


ConfigPath = Annotated[str, AfterValidator(_beside_config)]
"""A path that is relative to the config file."""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)


class Columns(Section):
    """Which column plays which role. A role left unset goes by its own name."""

    user_id: str | None = None
    item_id: str | None = None
    request_id: str | None = None
    timestamp: str | None = None
    position: str | None = None
    label: str | None = None
    baseline_score: str | None = None
    candidate_score: str | None = None
    score: str | None = None
    arm: str | None = None
    weight: str | None = None
    propensity: str | None = None
    shown: str | None = None

    features: list[str] | None = None
    ignore: list[str] = []
    segments: list[str] | None = None
    outcomes: list[str] = []
    updated_at: dict[str, str] = {}


class Reading(Section):
    """How files are read. Set under [input] for all sources, or under one source."""

    encoding: str | None = None
    timezone: str | None = None


class SourceSettings(Reading):
    path: ConfigPath | None = None
    sql: str | None = None
    columns: Columns = Field(default_factory=Columns)


class Label(Section):
    follows_click: bool = False
    maturity_hours: PositiveFloat | None = None
    as_of: datetime.datetime | None = None


class Experiment(Section):
    baseline: str | int = "baseline"
    candidate: str | int = "candidate"
    split: tuple[PositiveFloat, PositiveFloat] = (1, 1)
    min_lift: PositiveFloat = 0.01
    lower_is_better: list[str] = []


class Metrics(Section):
    gauc_weight: Literal["impressions", "equal", "clicks"] = "impressions"
    examination: list[Annotated[float, Field(gt=0, le=1)]] | None = None
    min_class_rows: PositiveInt = 100


class RuleSettings(Section):
    """What every rule can be told. A rule adds its own thresholds in a subclass."""

    enabled: bool = True
    severity: Literal["warn", "fail"] | None = None


class Waiver(Section):
    rule: str
    feature: str | None = None
    reason: str = Field(min_length=1)
    expires: datetime.date


class Gate(Section):
    fail_on: Literal["warn", "fail", "never"] = "fail"
    require: list[str] = []
    min_surviving_gain: float | None = None


class Report(Section):
    examples: bool = True


class EngineSettings(Section):
    memory_limit: str | None = None
    threads: PositiveInt | None = None
    spill_folder: ConfigPath | None = None


class Mail(Section):
    host: str
    port: int = 587
    security: Literal["none", "starttls", "tls"] = "starttls"
    sender: str
    to: list[str] = Field(min_length=1)


class Config(Section):
    columns: Columns = Field(default_factory=Columns)
    input: Reading = Field(default_factory=Reading)
    offline: SourceSettings = Field(default_factory=SourceSettings)
    online: SourceSettings = Field(default_factory=SourceSettings)
    train: SourceSettings = Field(default_factory=SourceSettings)
    random: SourceSettings = Field(default_factory=SourceSettings)
    label: Label = Field(default_factory=Label)
    experiment: Experiment = Field(default_factory=Experiment)
    metrics: Metrics = Field(default_factory=Metrics)
    rules: dict[str, dict[str, Any]] = {}
    rules_folder: ConfigPath | None = None
    gate: Gate = Field(default_factory=Gate)
    waivers: list[Waiver] = []
    report: Report = Field(default_factory=Report)
    engine: EngineSettings = Field(default_factory=EngineSettings)
    mail: Mail | None = None


def load_config(path: Path) -> Config:
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise AucgapError(f"Cannot read the config {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise AucgapError(f"{path} is not UTF-8, which TOML requires. Save it so.") from error
    except tomllib.TOMLDecodeError as error:
        raise AucgapError(f"{path} is not valid TOML: {error}.") from error
    return validated(Config, settings, origin=str(path), folder=path.parent)


S = TypeVar("S", bound=BaseModel)


def validated(
    section: type[S], settings: Mapping[str, Any], origin: str, folder: Path = Path()
) -> S:
    """Settings as a section, or an error that names each bad key and the nearest good one."""
    try:
        return section.model_validate(settings, context={"folder": folder})
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            *parents, key = problem["loc"] or ("",)
            dotted = ".".join(map(str, problem["loc"]))
            if problem["type"] == "extra_forbidden":
                hint = suggestion(str(key), _keys(section, parents))
                problems.append(f"unknown key {dotted!r}.{hint}")
            else:
                problems.append(f"{dotted}: {problem['msg']}.")
        raise AucgapError(f"{origin}: {' '.join(problems)}") from error


def _keys(section: type[BaseModel], parents: list[int | str]) -> list[str]:
    for parent in parents:
        if isinstance(parent, str) and parent in section.model_fields:
            annotation = section.model_fields[parent].annotation
            for inner in (annotation, *typing.get_args(annotation)):
                if isinstance(inner, type) and issubclass(inner, BaseModel):
                    section = inner
    return list(section.model_fields)

"""The settings of the nightly mail."""

from typing import Literal

from pydantic import Field

from aucgap.checker.section import Section


class Mail(Section):
    host: str
    port: int = 587
    security: Literal["none", "starttls", "tls"] = "starttls"
    sender: str
    to: list[str] = Field(min_length=1)

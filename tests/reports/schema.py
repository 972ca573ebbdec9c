"""Writes docs/result.schema.json: python -m tests.reports.schema"""

import json
from pathlib import Path

from pydantic.json_schema import GenerateJsonSchema

from aucgap.checker.result import Result

PUBLISHED = Path(__file__).parents[2] / "docs" / "result.schema.json"


class Untitled(GenerateJsonSchema):
    """A field's title would only repeat its name."""

    def field_title_should_be_set(self, schema):
        return False


def generate():
    schema = Result.model_json_schema(mode="serialization", schema_generator=Untitled)
    return {"$schema": Untitled.schema_dialect} | schema


if __name__ == "__main__":
    PUBLISHED.write_text(json.dumps(generate(), indent=2) + "\n", encoding="utf-8")

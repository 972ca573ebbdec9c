import json

import pytest
from jsonschema import Draft202012Validator, ValidationError

from tests.reports import samples, schema


@pytest.fixture(scope="module")
def validator():
    published = json.loads(schema.PUBLISHED.read_text(encoding="utf-8"))
    Draft202012Validator.check_schema(published)
    return Draft202012Validator(published)


def test_the_published_schema_follows_the_model(validator):
    assert validator.schema == schema.generate(), (
        "docs/result.schema.json is behind the model. Run: python -m tests.reports.schema"
    )


def test_a_night_is_valid_until_a_status_is_unknown(validator):
    content = json.loads(samples.nightly().model_dump_json())
    validator.validate(content)
    content["findings"][0]["status"] = "fine"
    with pytest.raises(ValidationError, match="fine"):
        validator.validate(content)


def test_a_saved_check_is_valid(validator, checked, tmp_path):
    checked.save(tmp_path)
    content = json.loads((tmp_path / "result.json").read_bytes())
    validator.validate(content)
    assert content.keys() == validator.schema["properties"].keys()

"""From a body to an answer, for every kind of model, with no HTTP."""

import csv
import json
import random

import jsonschema
import pytest
from fastapi.openapi.models import OpenAPI

from danetune.api.run import find_bundle
from danetune.bundles.manifest import checksum
from danetune.errors import InputError
from danetune.serving import service as service_module
from danetune.serving.errors import RequestError
from danetune.serving.openapi import describe
from danetune.serving.options import ServeOptions
from danetune.serving.service import Deployment, Service
from danetune.settings import Decision, ReadOptions, validated
from support.runs import command, make_run, mixed_frame, saved

MODELS = [
    ("1/run", "1/rows.csv"),
    ("1/run/models/danet", "1/rows.csv"),
    ("2/run", "2/rows.csv"),
    ("2/run/models/danet", "2/rows.csv"),
    ("2/trend", "2/trend.csv"),
    ("2/ranges/danet", "2/ranges.csv"),
    ("2/ranges/lightgbm", "2/ranges.csv"),
]
ODD_NAMES = {"x": "$ref", "y": 'a/b~"<é>', "colour": "model_config", "shop": "_sa properties"}
ROW = '"$ref": 1, "a/b~\\"<é>": 2, "noise": 3, "model_config": "red", "_sa properties": "s1"'


def service_of(model, decision=(), **options):
    parts = ServeOptions(**options), Decision(**dict(decision)), ReadOptions()
    return Service(Deployment(find_bundle(str(model)), *parts))


def answer(service, request):
    body = request if isinstance(request, bytes) else json.dumps({"rows": request}).encode()
    *_, last = service.steps(body)
    return json.loads(last.json)


def records(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def assert_predicts(predictions, said):
    expected = said.frame().to_dict("records")
    assert [list(row) for row in predictions] == [list(row) for row in expected]
    for found, wanted in zip(predictions, expected, strict=True):
        typed = {name: type(found[name])(cell) for name, cell in wanted.items()}
        if isinstance(label := found["prediction"], str):
            assert label == typed.pop("prediction")
        assert [found[name] for name in typed] == pytest.approx([*typed.values()], 1e-5, 1e-6)


def conforms(instance, schema, name):
    jsonschema.validate(instance, schema | {"$ref": f"#/components/schemas/{name}"})


@pytest.fixture(scope="module")
def odd_run(tmp_path_factory):
    """Three classes, and names that a schema or a pydantic model could take for its own."""
    frame = mixed_frame(300, "multiclass").rename(columns=ODD_NAMES)
    run = make_run(tmp_path_factory.mktemp("odd") / "run", frame, families="crosses")
    saved(frame[:30], run / "rows.csv")
    return run


@pytest.fixture(scope="module")
def odd(odd_run):
    return service_of(odd_run, max_request_rows=50)


@pytest.mark.parametrize(("model", "table"), MODELS)
def test_rows_get_what_predict_gives_together_alone_and_in_steps(
    kept, model, table, capfd, monkeypatch
):
    service, rows = service_of(kept / model), records(kept / table)
    said = command(capfd, "predict", kept / model, kept / table)
    together = answer(service, rows)
    assert_predicts(together["predictions"], said)
    assert together["notices"] == said.err.splitlines()
    assert_predicts([answer(service, [row])["predictions"][0] for row in rows], said)
    monkeypatch.setattr(service_module, "_STEP_ROWS", 5)
    in_steps = answer(service, rows)
    assert_predicts(in_steps["predictions"], said)
    assert in_steps["notices"] == together["notices"]
    conforms({"rows": rows}, schema := describe(service), "Request")
    conforms(together, schema, "Response")


def test_the_notices_are_those_of_predict(odd_run, odd, tmp_path, capfd):
    frame = mixed_frame(30).assign(x="soon", y=None, shop="new").rename(columns=ODD_NAMES)
    said = command(capfd, "predict", odd_run, table := saved(frame, tmp_path / "rows.csv"))
    answered = answer(odd, records(table))
    assert_predicts(answered["predictions"], said)
    assert answered["notices"] == said.err.splitlines()
    assert len(answered["notices"]) == 3


def test_names_are_matched_row_by_row(odd_run, odd):
    row = records(odd_run / "rows.csv")[0]
    other = {f" {name.upper()}": cell for name, cell in row.items()} | {"more": [{"a": 1}]}
    answered = answer(odd, [row, other])
    assert answered["predictions"][0] == answered["predictions"][1]
    assert "'$REF' as '$ref'" in answered["notices"][0]


def test_the_schema_is_valid_for_any_name_and_shows_no_level(odd_run, odd):
    OpenAPI.model_validate(schema := describe(odd))
    for part in (schemas := schema["components"]["schemas"]).values():
        jsonschema.Draft202012Validator.check_schema(part)
    assert set(schemas["Row"]["properties"]) == {*ODD_NAMES.values(), "noise"}
    classes = schemas["Prediction"]["properties"]["prediction"]["enum"]
    assert classes == ["churned", "paused", "stayed"]
    rows = records(odd_run / "rows.csv")
    conforms({"rows": rows}, schema, "Request")
    conforms(answer(odd, rows), schema, "Response")
    with pytest.raises(jsonschema.ValidationError):
        conforms({"rows": [rows[0] | {"$ref": [1]}]}, schema, "Request")
    assert not any(f'"{row["_sa properties"]}"' in json.dumps(schema) for row in rows)


def with_cell(cell, name="$ref"):
    """A body whose second row has this JSON in a column."""
    others = {key: value for key, value in json.loads(f"{{{ROW}}}").items() if key != name}
    return f'{{"rows": [{{{ROW}}}, {json.dumps(others)[:-1]}, "{name}": {cell}}}]}}'


@pytest.mark.parametrize(
    ("body", "status", "row", "column", "message"),
    [
        (with_cell("[1]"), 422, 1, "$ref", "not nested"),
        (with_cell('{"a": 1, "a": 2}'), 422, 1, "$ref", "not nested"),
        (with_cell("NaN"), 422, 1, "$ref", "NaN is not JSON. Send null"),
        (with_cell("-Infinity"), 422, 1, "$ref", "-Infinity is not JSON"),
        (with_cell("9" * 5000), 422, 1, "$ref", "digits"),
        (with_cell('"\\ud800"', "model_config"), 422, 1, "model_config", "not valid Unicode"),
        (with_cell(f'"{"a" * 5000}"', "model_config"), 422, 1, "model_config", "4,096 characters"),
        (with_cell('1, "$ref": 2'), 422, 1, "$ref", "more than once"),
        (with_cell('1, "\\ud800": 2, "\\ud800": 2'), 422, 1, "\ud800", "more than once"),
        (with_cell("[" * 100_000), 400, None, None, "nested too deeply"),
        (f'{{"rows": [{{{ROW.replace("$ref", "$reff")}}}]}}', 422, 0, "$ref", "mean '$reff'"),
        (f'{{"rows": [{{{ROW}}}, {{}}]}}', 422, 1, "$ref", "has no columns '$ref',"),
        (f'{{"rows": [{{{ROW}}}, [1]]}}', 422, 1, None, "must be an object"),
        ('{"rows": [{"a": 1, " a": 2}]}', 422, 0, None, "more than one column named 'a'"),
        (f'{{"rows": [{{{ROW}}}], "threshold": 0.3}}', 422, None, None, "not 'threshold'"),
        (json.dumps({"rows": [{}] * 51}), 413, None, None, "51 rows, and the limit is 50"),
        ('{"rows": [], "rows": []}', 422, None, None, "more than once"),
        ('{"rows": []}', 422, None, None, "empty"),
        (f"[{{{ROW}}}]", 422, None, None, 'no list of "rows"'),
        (f'{{"rows": {{{ROW}}}}}', 422, None, None, 'no list of "rows"'),
        ('{"rows": [{"a": 1,}]}', 400, None, None, "line 1 column"),
        ('{"rows": "\udce9"}', 400, None, None, "UTF-8"),
        ("", 400, None, None, "not JSON"),
    ],
    ids=lambda value: ascii(value)[-20:],
)
def test_bad_input_is_refused_by_row_and_column(odd, body, status, row, column, message):
    with pytest.raises(RequestError) as caught:
        answer(odd, body.encode(errors="surrogateescape"))
    refusal = json.loads(caught.value.json())
    assert (caught.value.status, refusal["row"], refusal["column"]) == (status, row, column)
    assert message in refusal["detail"]
    assert row is None or refusal["detail"].startswith(f"rows[{row}]")


@pytest.mark.parametrize("cell", ["1e999", "9" * 50, '"soon"'])
def test_a_cell_that_predict_takes_as_missing_is_refused_only_if_strict(odd_run, odd, cell):
    answered = answer(odd, body := with_cell(cell).encode())
    assert answered["predictions"] == answer(odd, with_cell("null").encode())["predictions"]
    assert "taken as missing: 1 in '$ref'" in answered["notices"][0]
    with pytest.raises(RequestError, match=r"rows\[1\], column '\$ref'"):
        answer(service_of(odd_run, strict=True), body)


@pytest.mark.parametrize("years", [None, -1, "soon"])
def test_a_bad_exposure_is_refused_by_its_row_in_the_request(kept, years, monkeypatch):
    service, rows = service_of(kept / "2/ranges/danet"), records(kept / "2/ranges.csv")
    with pytest.raises(RequestError, match=r"rows\[0\], column 'years'"):
        answer(service, [dict.fromkeys(rows[0]) | {"years": years}])
    monkeypatch.setattr(service_module, "_STEP_ROWS", 5)
    rows[7]["years"] = years
    with pytest.raises(RequestError, match=r"rows\[7\], column 'years'"):
        answer(service, rows)


def test_the_threshold_and_the_positive_class_are_those_of_predict(kept, capfd):
    model, table = kept / "2/run", kept / "2/rows.csv"
    service = service_of(model, {"threshold": 0.99, "positive": "stayed"})
    predictions = answer(service, records(table))["predictions"]
    flags = "--threshold", 0.99, "--positive", "stayed"
    assert_predicts(predictions, command(capfd, "predict", model, table, *flags))
    assert predictions != answer(service_of(model), records(table))["predictions"]


def test_the_checksum_is_that_of_the_manifest(odd_run, odd):
    assert odd.sha256 == checksum((odd_run / "models/best/manifest.json").read_bytes())


@pytest.mark.parametrize(("model", "table"), MODELS[3:6])
def test_any_key_and_any_cell_get_an_answer_or_a_refusal(kept, model, table):
    service, rows, rng = service_of(kept / model), records(kept / table), random.Random(0)
    pieces = [*"019.,-/:+eT Z%$(\0\né\U0001f600\ud800", "2024-01-01", "13/02/24", "inf", "1,234"]
    others = [None, True, 0, -1, 2**63, -(2**63), 10**399, 1e308, 5e-324, [], {}]

    def word():
        return "".join(rng.choices(pieces, k=rng.randrange(5)))

    outcomes = set()
    for _ in range(60):
        chosen = [dict(row) for row in rng.sample(rows, rng.choice([1, 3]))]
        for row in chosen:
            row[word()] = row[rng.choice(service.scorer.needed)] = rng.choice([word(), *others])
            row[rng.choice(service.scorer.needed)] = word()
            if rng.random() < 0.2:
                row[name.upper()] = row.pop(name := rng.choice(service.scorer.needed))
        try:
            assert len(answer(service, chosen)["predictions"]) == len(chosen)
            outcomes.add("answered")
        except RequestError as error:
            outcomes.add("refused" if error.row is not None else str(error))
    assert outcomes == {"answered", "refused"}


def test_a_row_does_not_change_how_another_is_read(kept):
    service, (row, *_) = service_of(kept / "2/run/models/danet"), records(kept / "2/rows.csv")
    ambiguous, telling = row | {"x": "1.234"}, row | {"x": "1,5", "day": "13/02/2024"}
    alone = answer(service, [row | {"x": 1.234}])["predictions"][0]
    for others in (1, 300):
        assert answer(service, [ambiguous, *[telling] * others])["predictions"][0] == alone
        with pytest.raises(RequestError, match=rf"rows\[{others}\], column 'day'"):
            answer(service, [*[telling] * others, row | {"day": "01/02/2024"}])


def test_a_requests_size_is_written_as_a_bundles_is():
    assert validated(ServeOptions, {"max_request_size": "2MiB"}).max_request_size == 2**21
    with pytest.raises(InputError, match="give a size with its unit"):
        validated(ServeOptions, {"max_request_size": "10"})

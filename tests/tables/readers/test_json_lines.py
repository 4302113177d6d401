import pytest

from danetune.errors import InputError


def test_uniform_columns_are_typed_and_mixed_ones_text(opened):
    source = opened(
        '{" n": 1, "fee": 1, "ok": true, "at": "2024-01-02T03:00+02:00", "mixed": 1}\n\n'
        '{"fee": 2.5, "ok": null, "mixed": "NA", "id": 12345678901234567890123, "tags": ["é"]}\n'
    )
    assert not source.declared
    assert source.read().to_pydict() == {
        "n": [1, None],
        "fee": [1.0, 2.5],
        "ok": [True, None],
        "at": ["2024-01-02T03:00+02:00", None],
        "mixed": ["1", "NA"],
        "id": [None, "12345678901234567890123"],
        "tags": [None, '["é"]'],
    }


@pytest.mark.usefixtures("small_blocks")
def test_a_late_key_or_kind_holds_for_every_batch(opened):
    source = opened('{"a": 1}\n' * 500 + '{"a": "x", "b": 2}\n')
    first, *_, last = source.batches()
    assert first.schema == last.schema
    assert first.to_pylist()[0] == {"a": "1", "b": None}
    assert source.read([]).num_rows == 501


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1}\n\n{"a": \n', "Line 3 .* not a JSON object"),
        ('{"a": 1}\n[1]\n', "Line 2 .* not a JSON object"),
        ('[{"a": 1}]', "one whole object on each line"),
        ('// note\n{"a": 1}\n', "Line 1 .* not a JSON object"),
        ('{"a": 1, "a": 2}\n', "named 'a'"),
        ("{}\n", "no columns"),
    ],
)
def test_faults_are_named(grid, text, message):
    with pytest.raises(InputError, match=message):
        grid(text, name="t.jsonl")

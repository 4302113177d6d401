"""Stamps are read on the clocks of the training rows' zone."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from danetune import DANetRegressor
from danetune.errors import InputError
from danetune.settings import ReadOptions, validated
from danetune.tables.schema import Column, Schema

WEST = "America/Los_Angeles"
# A year of times, none in the hours that summer time skips or repeats.
NAIVE = pd.Timestamp("2024-01-01 09:00") + pd.to_timedelta(np.arange(60) * 8645, unit="min")
ZONED = NAIVE.tz_localize(WEST)
CLOCKS = (NAIVE - pd.Timestamp(0)).total_seconds()


def frame(stamps):
    return pd.DataFrame({"at": stamps, "y": np.arange(len(stamps)) % 2})


def as_text(stamps):
    return [stamp.isoformat() for stamp in stamps]


@pytest.mark.parametrize(
    ("train", "keys"),
    [
        (ZONED, {}),
        (as_text(ZONED), {}),
        (NAIVE, {"timezone": WEST}),
        (ZONED.tz_convert("UTC"), {"timezone": WEST}),
    ],
)
def test_a_known_zone_gives_its_own_hours(prepared, converted, train, keys):
    info, rows = prepared(frame(train), **keys)
    assert info.features.columns[0].timezone == WEST
    assert_array_equal(rows["at"], CLOCKS)
    tokyo = ZONED.tz_convert("Asia/Tokyo")
    in_utc = ZONED.tz_convert("UTC").strftime("%d %b %Y %H:%M UTC")
    for new in (NAIVE, as_text(NAIVE), tokyo, as_text(tokyo), in_utc):
        assert_array_equal(converted(frame(new), info.features)[0]["at"], CLOCKS)
    typed, _ = converted(frame(tokyo.tz_localize(None)), info.features, timezone="Asia/Tokyo")
    assert_array_equal(typed["at"], CLOCKS)


@pytest.mark.parametrize("new", [ZONED, as_text(ZONED.tz_convert("UTC"))])
def test_a_zone_only_at_predict_needs_the_flag(prepared, converted, new):
    info, _ = prepared(frame(NAIVE))
    with pytest.raises(InputError, match=r"'at' has '2024-01-01.*--timezone"):
        converted(frame(new), info.features)
    assert_array_equal(converted(frame(new), info.features, timezone=WEST)[0]["at"], CLOCKS)


def test_after_several_zones_a_bare_time_needs_the_flag(prepared, converted):
    info, rows = prepared(frame(as_text([*ZONED[:30], *ZONED[30:].tz_convert("Asia/Tokyo")])))
    assert_array_equal(rows["at"], [stamp.timestamp() for stamp in ZONED])
    with pytest.raises(InputError, match=r"no time zone.*--timezone"):
        converted(frame(NAIVE), info.features)
    assert_array_equal(converted(frame(NAIVE), info.features, timezone=WEST)[0]["at"], rows["at"])


def test_dates_with_no_hours_have_no_zone(prepared, converted):
    info, rows = prepared(frame(NAIVE.strftime("%d-%b-%Y")), timezone=WEST)
    assert_array_equal(rows["at"], CLOCKS // 86_400 * 86_400)
    new = frame(NAIVE.normalize().tz_localize("Asia/Tokyo"))
    assert_array_equal(converted(new, info.features)[0]["at"], rows["at"])


def test_a_model_of_format_1_reads_all_times_as_utc(converted):
    schema = Schema(columns=[Column(name="at", kind="date")])
    assert_array_equal(converted(frame(NAIVE), schema)[0]["at"], CLOCKS)
    assert_array_equal(converted(frame(ZONED), schema)[0]["at"], [t.timestamp() for t in ZONED])


@pytest.mark.parametrize(
    ("name", "example"), [("tokyo", "Asia/Tokyo"), ("../x", "Europe/Paris"), ("+2", "Europe/Paris")]
)
def test_an_unknown_zone_is_refused(name, example):
    with pytest.raises(InputError, match=f"no time zone.*such as {example}"):
        validated(ReadOptions, {"timezone": name})


def test_an_estimator_takes_the_zone_at_fit_or_at_predict():
    naive, in_utc = frame(NAIVE)[["at"]], frame(ZONED.tz_convert("UTC"))[["at"]]
    model = DANetRegressor(depth=2, epochs=2, random_state=0).fit(naive, NAIVE.hour)
    expected = model.predict(naive)
    with pytest.raises(InputError, match="timezone"):
        model.predict(in_utc)
    assert_array_equal(model.set_params(timezone=WEST).predict(in_utc), expected)
    assert_array_equal(model.fit(in_utc, NAIVE.hour).predict(naive), expected)

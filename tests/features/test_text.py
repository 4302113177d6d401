"""Text columns: their terms, their cross-fitted scores, and their ONNX form."""

import unicodedata

import numpy as np
import onnx
import onnxruntime
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from danetune.bundles.onnx_file import serialise
from danetune.families.neural.augmentation import RowAugmenter
from danetune.features.encoder import Encoder
from danetune.features.encoding import Encoding
from danetune.features.graph import Graph
from danetune.features.inputs import Inputs
from danetune.features.statistics import hash_to_block
from danetune.features.text import scores, terms
from danetune.features.text.counting import fit_terms
from danetune.features.text.tokens import MAX_CHUNK_LENGTH, MAX_CHUNKS, piece_text
from danetune.tables.dataset import FOLD, GROUP, TIME, TRAIN, WEIGHT
from danetune.tables.few_rows import FewRows
from danetune.tables.schema import Column, Schema
from support.tables import make_fold, reviews

ENCODING = Encoding(numbers="robust", statistics="ordered", counts=True, codes=True, permutations=2)
ODD = ["Straße", "İstanbul", "ΟΔΟΣ", "क्या।", "😀", "👍🏽", "❤️", "质量很好、", "太差了。", "ดีมาก"]
ODD += ["a\0b", "x\\y", "[z]", "^-", "c++", "\n", "\t", "\N{NO-BREAK SPACE}", "\u2028", "NA"]


def text_fold(folder, texts, label, task="binary", **keys):
    return make_fold(folder, {"text": np.array(texts)}, label, task, text=["text"], **keys)


def bag_of(fitted, *cells):
    bag = fitted(pa.array(cells, pa.string()))
    return bag.matrix.toarray()[bag.cells]


def session_of(encoder, schema):
    graph = Graph()
    saved = serialise(graph, {"out": (encoder.onnx(Inputs(graph, schema)), [encoder.width])})
    onnx.checker.check_model(saved, full_check=True)
    return onnxruntime.InferenceSession(saved)


@pytest.fixture(scope="module")
def both_forms(tmp_path_factory):
    """A function of cells, which asserts that ONNX, a table and one row encode them alike."""
    texts, label = reviews()
    rng = np.random.default_rng(0)
    texts = [f"{text} {''.join(rng.choice(ODD, 3))} {rng.choice(ODD)}" for text in texts]
    titles = [" ".join(rng.choice(ODD[:9], 2)) for _ in texts]
    columns = {"text": np.array(texts), "title": np.array(titles), "x": rng.random(len(texts))}
    fold = make_fold(tmp_path_factory.mktemp("text"), columns, label, text=["text", "title"])
    encoder = Encoder.from_bytes(fold.encoded(ENCODING).encoder.to_bytes())
    assert [len(own.levels) > 0 for own in encoder.texts.values()] == [False, True]
    assert len(encoder.texts["text"].pieces) > 20
    session = session_of(encoder, fold.info.features)

    def check(cells):
        strings, x = pa.array(cells, pa.string()), np.zeros(len(cells))
        expected = encoder(pa.table({"text": strings, "title": strings, "x": x}))
        raw = np.array(cells, object).reshape(-1, 1)
        (actual,) = session.run(None, {"text": raw, "title": raw, "x": x[:, None]})
        np.testing.assert_allclose(actual, expected, atol=1e-4)
        for cell, wanted in zip(cells, expected, strict=True):
            alone = FewRows({"text": [cell], "title": [cell], "x": [0.0]}, {}, 1)
            np.testing.assert_allclose(encoder(alone)[0], wanted, rtol=1e-6, atol=1e-6)
        return expected

    assert len(np.unique(check([*texts[:150], *titles[:50]]), axis=0)) > 150
    return check


FRAGMENTS = st.sampled_from(
    [*ODD, *" " * 8, *"!.,)", "not", "great", "Awful", "café", "abc", "DEF"]
)
CHANGES = [str, str.upper, str.title, str.swapcase, lambda s: unicodedata.normalize("NFD", s)]
CELLS = st.builds(
    lambda parts, change, times: change("".join(parts)) * times,
    st.lists(FRAGMENTS | st.text(max_size=3), max_size=12),
    st.sampled_from(CHANGES),
    st.sampled_from([1, 1, 1, 1, 1, 2, 150]),
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(CELLS, max_size=5))
@example([])
@example(["", ""])
@example([" ", "...", "\0"])
@example(["great", "not", "great"])
@example(["." * 300_000, "质量很好" * 50_000, " " * 50_000 + "great", "not great! " * 90_000])
@example(["é," * (MAX_CHUNK_LENGTH // 2 - 3) + "great!" + more for more in ("", "!")])
def test_onnx_agrees_with_python_on_any_cells(both_forms, cells):
    both_forms(cells)


def test_words_are_read_up_to_the_limit(both_forms):
    last, beyond = (
        both_forms(["a " * count + "great", "a " * count + "awful"])
        for count in (MAX_CHUNKS - 1, MAX_CHUNKS)
    )
    assert (last[0] != last[1]).any()
    assert (beyond[0] == beyond[1]).all()


@pytest.mark.parametrize("cells", [[""] * 9, ["one cell", "and another"], ["a"] * 5 + ["b"] * 5])
def test_a_text_with_hardly_any_terms_is_still_encoded(tmp_path, cells):
    texts = [f"{cell}{n}" if len(cells) == 2 else cell for n, cell in enumerate(cells * 2)]
    fold = text_fold(tmp_path, texts, np.arange(len(texts)) % 2)
    encoded, new = fold.encoded(ENCODING), ["a", "", "b c"]
    assert np.isfinite(encoded.train).all()
    session = session_of(encoded.encoder, fold.info.features)
    (actual,) = session.run(None, {"text": np.array(new, object)[:, None]})
    np.testing.assert_allclose(actual, encoded.encoder(pa.table({"text": new})), atol=1e-5)


def test_case_accents_and_punctuation_do_not_hide_a_word():
    fitted = fit_terms(pa.array([f"le café, iPhone (n{n})" for n in range(5)]))
    word, phone = fitted.words["café"], fitted.words["iphone"]
    cells = "CAFÉ!", "Café", "cafe\u0301", "(café)", "le\ncafé?", "cafés"
    assert (bag_of(fitted, *cells)[:, word] > 0).tolist() == [True] * 5 + [False]
    assert bag_of(fitted, "iPhone")[0, phone] > 0


def test_a_sentence_that_is_typed_again_gives_no_pairs():
    typed = ["my secret is out", "my secret is out ", "My secret is out!"]
    assert not len(fit_terms(pa.array(typed)).pairs)
    assert len(fit_terms(pa.array([*typed, "my secret"])).pairs) == 1


def test_a_bag_is_tf_idf_with_the_length_first(monkeypatch):
    fitted = fit_terms(pa.array(["red car", "red car x", "red car y", "red", "red", "z"]))
    red, car, pair = np.log([6 / 5, 6 / 3, 6 / 3]) + 1
    expected = [np.log(5), *np.array([red, car, pair]) / np.linalg.norm([red, car, pair])]
    np.testing.assert_allclose(bag_of(fitted, "red car red new")[0], expected, rtol=1e-6)
    # A pair spans neither two cells nor an unknown word, however the cells are batched.
    whole = bag_of(fitted, "red", "car", "red new car", "")
    assert not whole[:, 3].any()
    monkeypatch.setattr(terms, "_BYTES_AT_ONCE", 4)
    np.testing.assert_array_equal(bag_of(fitted, "red", "car", "red new car", ""), whole)


def test_only_what_three_rows_have_is_stored():
    cells = ["twice thrice", "twice twice thrice", "thrice", *["one repeated sentence"] * 9]
    cells += [f"n{n} ann@example.org 020 7946 0958 今天的天气真是太好了" for n in range(9)]
    fitted = fit_terms(pa.array(cells))
    stored = {word.lower() for word in fitted.words}
    assert stored == {"thrice", "one", "repeated", "sentence"}
    assert not len(fitted.pairs)
    pieces = set(map(piece_text, fitted.pieces.tolist()))
    assert "天气" in pieces
    assert not pieces & {"twi", "ann", "794"}


def test_a_script_with_no_spaces_is_learned_from_its_pieces(tmp_path):
    rng, label = np.random.default_rng(0), np.arange(600) % 2
    noise = ["".join(map(chr, points)) for points in rng.integers(0x4E00, 0x4E40, (1200, 8))]
    texts = [noise[n] + ("很好" if y else "很差") + noise[-n - 1] for n, y in enumerate(label)]
    encoded = text_fold(tmp_path, texts, label).encoded(ENCODING)
    assert separation(encoded.labels.y, encoded.valid[:, 0]) > 0.49


def separation(label, score):
    return abs(roc_auc_score(label, score) - 0.5)


def test_the_score_learns_pairs_of_words_and_nothing_from_shuffled_labels(tmp_path):
    texts, label = reviews(3000)
    real = text_fold(tmp_path, texts, label).encoded(ENCODING)
    assert separation(real.labels.y, real.valid[:, 0]) > 0.49
    fold = text_fold(tmp_path, texts, np.random.default_rng(0).permutation(label))
    shuffled = fold.encoded(ENCODING)
    assert separation(shuffled.labels.y, shuffled.valid[:, 0]) < 0.06
    assert separation(shuffled.train[:, -2], shuffled.train[:, 0]) < 0.04
    # Scored as new rows, the training rows would give their labels away.
    as_new = shuffled.encoder(pa.concat_tables(fold.train_rows()))
    assert separation(shuffled.train[:, -2], as_new[:, 0]) > 0.2


@pytest.mark.parametrize("split", [(), (GROUP,), (TIME,), (GROUP, TIME)])
def test_a_score_sees_neither_its_own_group_nor_later_rows(tmp_path, split):
    """Two labels are swapped, which leaves the target's mean and spread as they are."""
    texts, _ = reviews(500)
    numbers, label = np.arange(500), np.random.default_rng(0).normal(size=500)
    known = {GROUP: numbers % 40, TIME: numbers.astype(float)}
    roles = {name: known[name] for name in split}
    roles[FOLD] = np.where(numbers < 480, TRAIN, 0).astype(np.int8)

    def raw_scores(label):
        fold = text_fold(tmp_path, texts, label, "regression", roles=roles)
        encoded = fold.encoded(ENCODING)
        scale, clipped = encoded.encoder.blocks[0].steps[1], encoded.train[:, 0]
        return clipped / np.sqrt(1 - (clipped / 3) ** 2) * scale.spread + scale.centre

    # Rows 250 and 290 share a group and a period. With neither, the two share a fold.
    first, second = (250, 290) if split else (250, same_fold(250))
    label[[first, second]] = -4, 4
    swapped = label.copy()
    swapped[[first, second]] = 4, -4
    changed = np.abs(raw_scores(label) - raw_scores(swapped)) > 1e-3
    assert changed.sum() > 50
    assert not changed[[first, second]].any()
    assert TIME not in split or not changed[:290].any()
    assert GROUP not in split or not changed[10::40].any()


def same_fold(row):
    folds = hash_to_block(np.arange(480), 0) % 5
    return int(np.flatnonzero(folds == folds[row])[0])


def test_a_heavy_row_counts_for_more(tmp_path):
    label = np.arange(400) % 2
    texts = np.where(np.arange(400) % 4 < 2, "red car", "blue car")
    weights = np.where((texts == "red car") == (label == 1), 9.0, 1.0)
    encoder = text_fold(tmp_path, texts, label, roles={WEIGHT: weights}).encoded(ENCODING).encoder
    red, blue = encoder(pa.table({"text": ["red car", "blue car"]}))[:, 0]
    assert abs(red - blue) > 1.5


def test_each_of_many_classes_gets_a_score(tmp_path):
    label = np.arange(1260) % 21
    texts = [f"{text} topic{y}" for text, y in zip(reviews(1260)[0], label, strict=True)]
    encoded = text_fold(tmp_path, texts, label, "multiclass").encoded(ENCODING)
    assert encoded.encoder.blocks[0].width == 21
    best = encoded.valid[:, :21].argmax(axis=1)
    assert len(set(zip(best, encoded.labels.y, strict=True))) == len(set(best)) == 21


def test_the_solver_matches_scikit_learn():
    rng, x = np.random.default_rng(0), fit_terms(pa.array(reviews()[0]))(pa.array(reviews()[0]))
    x, y, weights = x.matrix[:, 1:], rng.normal(size=900), rng.random(900)
    ours = scores._ridge(x, (weights * y)[:, None], weights[:, None], np.ones((x.shape[1], 1)))
    theirs = Ridge(2.0, fit_intercept=False).fit(x.toarray(), y, weights).coef_
    np.testing.assert_allclose(ours[:, 0], theirs, atol=0.01)


def test_a_repeated_cell_is_a_level_however_it_is_written(tmp_path):
    titles = np.array(["Senior Data Analyst", "Data Analyst", "Senior Nurse", "Nurse", "Nurse II"])
    texts = titles[np.arange(300) // 5 % 5]
    encoder = text_fold(tmp_path, texts, np.arange(300) % 2).encoded(Encoding(codes=True)).encoder
    codes = encoder(pa.table({"text": [*titles, " SENIOR  nurse", "Data Nurse"]}))[:, -1]
    assert sorted(codes[:5]) == [1, 2, 3, 4, 5]
    assert codes[5:].tolist() == [codes[2], 0]
    assert b"Data Analyst" not in encoder.to_bytes()


def test_a_pruned_encoder_keeps_only_the_text_that_it_reads(tmp_path):
    texts, label = reviews()
    columns = {"text": texts, "x": np.random.default_rng(0).random(len(texts))}
    fold = make_fold(tmp_path, columns, label, text=["text"])
    encoder, rows = fold.encoded(ENCODING).encoder, next(fold.valid_rows())
    outputs = np.array([1, 2, 5, 9])
    np.testing.assert_allclose(encoder.pruned(outputs)(rows), encoder(rows)[:, outputs], atol=1e-6)
    assert b"great" not in encoder.pruned(np.array([encoder.width - 1])).to_bytes()


def test_equal_terms_share_a_bag_only_for_equal_cells():
    texts = pa.array(reviews()[0])
    first, same, other = fit_terms(texts), fit_terms(texts), fit_terms(texts[:400])
    with terms.sharing_bags():
        bag = first(texts[:9])
        assert same(pa.chunked_array([texts[:4], texts[4:9]])) is bag
        assert other(texts[:9]) is not bag
        np.testing.assert_array_equal(
            bag_of(same, *texts[1:9].to_pylist()), bag.matrix[1:].toarray()
        )
    assert first(texts[:9]) is not first(texts[:9])


def test_texts_are_spliced_as_often_as_new_rows_have_new_ones():
    texts = reviews(400)[0].tolist()
    unspaced = ["".join(chr(0x4E00 + 9 * n + at) for at in range(9)) for n in range(400)]
    rows = pa.table({"review": texts, "title": texts[:40] * 10, "unspaced": unspaced})
    schema = Schema(
        columns=[Column(name=name, kind="category", text=True) for name in rows.column_names]
    )
    made = RowAugmenter(rows, schema, 0.1)(np.arange(400), np.random.default_rng(0)).to_pydict()
    assert len(set(made["review"]) - set(texts)) > 300
    assert set(" ".join(made["review"]).split()) <= set(" ".join(texts).split())
    assert set(made["title"]) <= set(texts[:40])
    assert len(set(made["unspaced"]) - set(unspaced)) > 300

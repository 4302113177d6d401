"""Search spaces: the YAML format, overrides, presets, and a message for each mistake."""

import re

import optuna
import pytest

from danetune.api.family_choice import check_families
from danetune.errors import InputError
from danetune.families import all_families, find_family
from danetune.search.spaces import load_space
from danetune.settings import make_settings
from danetune.tables.schema import Column, Schema
from support.scheduling import made_info

DANET = find_family("danet")


def space_of(family=DANET, kinds=("number", "category"), rows=5000, gpu=False, **keys):
    settings = make_settings({"table": "made.csv", "target": "label", **keys})
    check_families(settings, [family])
    columns = [Column(name=f"c{place}", kind=kind) for place, kind in enumerate(kinds)]
    table = made_info(train_rows=rows, features=Schema(columns=columns))
    return load_space(family, table, settings.preset, settings.search_spaces, settings.set, gpu=gpu)


def draws(space, count=30):
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
    return [space.draw(study.ask()) for _ in range(count)]


def drawn(space, name):
    return {params[name] for params in draws(space)}


@pytest.fixture
def written(tmp_path):
    def write(text, name="danet.yaml", **keys):
        (tmp_path / name).write_text(text)
        return space_of(search_spaces=tmp_path, **keys)

    return write


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("family", all_families().values(), ids=all_families())
def test_a_shipped_space_gives_valid_configurations(family, preset):
    space = space_of(family, preset=preset)
    assert space.portfolio
    for params in [*space.portfolio, space.recipe, *draws(space, 10)]:
        assert space.complete(params) == params


@pytest.mark.parametrize(
    ("columns", "sizes"), [(136, (5, 32, 64)), (699, (8, 48, 96)), (2000, (8, 48, 96))]
)
def test_the_paper_preset_is_the_papers_recipe(columns, sizes):
    space = space_of(kinds=["number"] * (columns - 1) + ["category"], preset="paper")
    recipe = dict(zip(("width", "hidden", "features"), sizes, strict=True)) | {
        "shortcut": "raw",
        "shortcut_dropout": 0.1,
        "head_dropout": 0.1,
        "weight_deviation": "paper",
        "batch_size": 8192,
        "min_batches": 1,
        "ghost_batch": 256,
        "optimizer": "qhadam",
        "schedule": "decay",
        "learning_rate": 0.008,
        "mask_rate": 1,
        "weight_decay": 1e-5,
        "scaling": "quantile",
        "statistics": "leave_one_out",
    }
    recipe |= dict.fromkeys(("periodic", "one_hot", "counts", "embedding", "pairs"), 0)
    assert [params["depth"] for params in space.portfolio] == [20, 32]
    for params in [*space.portfolio, space.recipe, *draws(space, 5)]:
        assert {name: params[name] for name in recipe} == recipe


def test_a_value_that_is_set_binds_every_configuration():
    space = space_of(set=["danet.depth=6", "danet.hidden=16"])
    configurations = [*space.portfolio, space.recipe, *draws(space)]
    assert {(params["depth"], params["hidden"]) for params in configurations} == {(6, 16)}


def test_a_range_that_is_set_draws_the_first_configurations_inside_it():
    space = space_of(set=["danet.epochs={low: 10, high: 12}"])
    assert {params["epochs"] for params in space.portfolio} == {10, 12}
    assert drawn(space, "epochs") == {10, 11, 12}


def test_set_outranks_the_rule_for_wide_tables():
    wide = ["number"] * 200
    assert drawn(space_of(kinds=wide), "periodic") == {0}
    assert drawn(space_of(kinds=wide, set=["danet.periodic=2"]), "periodic") == {2}


def test_values_take_the_type_of_their_parameter():
    rates = space_of(set=["danet.learning_rate=[1e-3, 1e-2]"])
    assert rates.dimensions["learning_rate"].choices == (0.001, 0.01)
    assert rates.portfolio[0]["learning_rate"] == 0.01
    assert len(drawn(space_of(set=["danet.weight_decay={low: 0, high: 1}"]), "weight_decay")) == 30
    logs = space_of(set=["danet.learning_rate={low: 1e-4, high: 1e-2, log: true}"])
    assert 1e-4 <= min(drawn(logs, "learning_rate")) < 3e-4


def test_or_zero_when_and_needs(written):
    text = """
        default:
          space:
            weight_decay: {low: 0.1, high: 0.2, or_zero: true}
            statistics: [ordered, none]
            prior_weight: {choices: [7], when: {statistics: ordered}}
            frequency: {low: 2, high: 3, needs: number}
        """
    space = written(text, kinds=["category"])
    assert 0 in drawn(space, "weight_decay")
    assert max(drawn(space, "weight_decay")) > 0.1
    assert drawn(space, "frequency") == {1}
    priors = {(params["statistics"], params["prior_weight"] == 7) for params in draws(space)}
    assert priors == {("ordered", True), ("none", False)}


def test_a_folder_replaces_only_the_families_that_it_has(written):
    assert written("default: {}", "xgboost.yaml") == space_of()
    assert [
        p["depth"] for p in written("default: {space: {depth: 6}}", preset="paper").portfolio
    ] == [6]


MISTAKES = {
    "depht: 4": "danet has no parameter 'depht'. Did you mean 'depth'?",
    "depth: 3": "danet.depth cannot be 3: input should be a multiple of 2.",
    "depth: {low: 2, high: 8}": "danet.depth cannot be 3",
    "shortcut: [raw, rare]": "danet.shortcut cannot be 'rare'",
    "epochs: []": "give a value, a list of choices, or both low and high",
    "epochs: null": "give a value, a list of choices, or both low and high",
    "epochs: {low: 2}": "give a value, a list of choices, or both low and high",
    "epochs: {low: 9, high: 2}": "a range needs low <= high",
    "epochs: {low: 2, hihg: 9}": "there is no key 'hihg' (Did you mean 'high'?)",
    "epochs: {low: few, high: 9}": "low cannot be 'few'",
    "epochs: {low: 1.5, high: 9}": "danet.epochs cannot be 1.5",
    "epochs: {low: 2, high: 9, or_zero: true}": "danet.epochs cannot be 0",
    "epochs: {choices: [2, 9], log: true}": "log and or_zero are for a range",
    "weight_decay: {low: 0, high: 1, log: true}": "low > 0 on a log scale",
    "weight_decay: {low: 0, high: .inf}": "high cannot be inf",
    "epochs: {choices: [2], needs: text}": "needs cannot be 'text'",
    "epochs: {choices: [2], when: {dept: 2}}": "no parameter 'dept'. Did you mean 'depth'?",
    "epochs: {choices: [2], when: {shortcut: rare}}": "danet.shortcut cannot be 'rare'",
}


@pytest.mark.parametrize(("line", "message"), MISTAKES.items(), ids=list(MISTAKES))
def test_a_bad_dimension_is_refused_with_its_origin(line, message, written):
    with pytest.raises(InputError, match=rf"^In --set, .*{re.escape(message)}"):
        space_of(set=["danet." + line.replace(": ", "=", 1)])
    with pytest.raises(InputError, match=rf"^In \S+danet.yaml, .*{re.escape(message)}"):
        written(f"default: {{space: {{{line}}}}}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("default: [", "danet.yaml is not valid YAML"),
        ("- depth", "danet.yaml should hold lines of the form"),
        ("defualt: {}", "danet.yaml, 'defualt' is not a known key"),
        ("paper: {}", "danet.yaml, there is no section 'default'"),
        ("default: {first: [{depth: 3}]}", "danet.yaml, danet.depth cannot be 3"),
        ("default: {wide: {space: {}}}", "danet.yaml, No columns was given"),
        ("default: {wide: {columns: 9, space: {dept: 2}}}", "no parameter 'dept'"),
        (
            "default: {space: {epochs: {choices: [2], when: {depth: 2}}, depth: [2, 4]}}",
            "epochs depends on depth, so it must come after it",
        ),
    ],
)
def test_a_bad_file_is_refused(text, message, written):
    with pytest.raises(InputError, match=re.escape(message)):
        written(text)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"set": ["depth=4"]}, "names no family"),
        ({"set": ["danet.depth"]}, "write FAMILY.PARAMETER=VALUE"),
        ({"set": ["dnet.depth=4"]}, "Did you mean 'danet'"),
        ({"set": ["xgboost.max_depth=4"]}, "not among the run's families"),
        ({"search_spaces": "no such folder"}, "is not a folder of FAMILY.yaml files"),
    ],
)
def test_an_override_that_nothing_would_read_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        space_of(**keys)


def test_a_file_must_be_named_for_a_family(written):
    with pytest.raises(InputError, match=r"dnet.yaml is not named for a family.*'danet'"):
        written("default: {}", "dnet.yaml")


PORTFOLIO = """
default:
  first:
    - {depth: 2, only: {max_rows: 1000}}
    - {depth: 4, only: {min_rows: 1001, needs: category}}
    - {depth: 6, only: {min_columns: 3, tasks: [regression]}}
    - {depth: 8, only: {tasks: [binary]}}
    - {depth: 10}
  student:
    - {depth: 12, only: {max_columns: 1}}
    - {depth: 14}
"""


@pytest.mark.parametrize(
    ("table", "first", "student"),
    [
        ({"rows": 1000}, [2, 10], 14),
        ({"rows": 1001}, [4, 10], 14),
        ({"kinds": ["number"]}, [10], 12),
        ({"kinds": ["number"] * 3}, [6, 10], 14),
    ],
)
def test_a_listed_configuration_may_be_for_some_tables_only(written, table, first, student):
    space = written(PORTFOLIO, **table)
    assert [params["depth"] for params in space.portfolio] == first
    assert space.students.portfolio[0]["depth"] == student


def test_entries_and_dimensions_for_a_gpu_replace_the_others_only_on_one(written):
    text = """default:
      space: {batch_size: {choices: [4096], needs: gpu}}
      first: [{depth: 2}, {depth: 6, only: {needs: gpu, min_rows: 6000}}]
    """
    for gpu, rows, depth in (False, 9000, 2), (True, 5000, 2), (True, 9000, 6):
        space = written(text, gpu=gpu, rows=rows)
        assert [params["depth"] for params in space.portfolio] == [depth]
        assert drawn(space, "batch_size") == {4096 if gpu else 512}
        assert space.portfolio[0]["batch_size"] == (4096 if gpu else 512)


def test_students_have_a_space_of_their_own_which_set_binds_too(written):
    text = """default:
      space: {depth: [8, 12], width: 5}
      student: [{depth: 2, epochs: 9}]
      student_space: {depth: [2, 4], head_dropout: 0.0, embedding: {choices: [4], needs: category}}
    """
    students = written(text, kinds=["number"], set={"danet.features": 16}).students
    assert list(students.dimensions) == ["depth", "head_dropout", "features"]
    (recipe,) = students.portfolio
    assert [recipe[name] for name in ("depth", "width", "features")] == [2, 5, 16]
    like_direct = students.inside({"depth": 4, "head_dropout": 0.3, "hidden": 48})
    assert [like_direct[name] for name in ("depth", "head_dropout", "hidden")] == [4, 0, 48]


def test_a_student_of_a_family_that_cannot_learn_from_one_is_refused(written):
    text = "default: {student: [{rounds: 9}]}"
    with pytest.raises(InputError, match="only a net can be a student, and lightgbm is not one"):
        written(text, "lightgbm.yaml", family=find_family("lightgbm"))

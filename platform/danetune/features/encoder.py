"""A fitted encoder: blocks of columns, each passed through a chain of primitives."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, Literal, Self, cast, get_args

import numpy as np
import pyarrow as pa
import safetensors.numpy

from danetune.features.graph import OnnxExportError, Symbol, concatenate
from danetune.features.inputs import Inputs
from danetune.features.link import LogLink, LogTarget
from danetune.features.primitives import Pick, Primitive, Project
from danetune.features.primitives.forms import Expressible, Prunable, picking
from danetune.features.text.terms import AnyBag, Bag, BagSymbols, Terms
from danetune.features.trend import Trend
from danetune.features.vocabulary import Vocabulary
from danetune.objective import Objective
from danetune.tables.few_rows import FewRows, TypedRows, numbers
from danetune.tables.wording import listed

Role = Literal["number", "plain", "code", "monotone"]
Tensors = dict[str, np.ndarray]
_PRIMITIVES = {primitive.__name__: primitive for primitive in get_args(Primitive)}
# A graph reads text in batches of this many rows, so that its memory does not grow with the input.
_TEXT_ROWS = 64


@dataclass(frozen=True)
class Block:
    """`role` tells a learner what it may do with the outputs: embed them, or split them as sets.

    A model's value, or its last class's probability, must never fall as a `monotone` output rises.
    `sizes` is the number of codes, 0 included, that each output of a block of codes can take.
    """

    columns: tuple[str, ...]
    steps: tuple[Primitive, ...]
    role: Role
    width: int
    sizes: tuple[int, ...] = ()

    @property
    def reads_text(self) -> bool:
        """Whether its input is the bag of terms of its one column."""
        return bool(self.steps) and isinstance(self.steps[0], Project)

    def pruned(self, outputs: np.ndarray) -> "Block":
        """The block for these outputs only. Each step, last first, keeps what later steps need."""
        needed, steps, columns = outputs, list[Primitive](), self.columns
        for index, step in reversed(list(enumerate(self.steps))):
            if not isinstance(step, Prunable):
                steps[:0] = [*self.steps[: index + 1], Pick(needed)]
                break
            inputs, pruned_steps = step.pruned(needed)
            needed, positions = np.unique(inputs, return_inverse=True)
            steps[:0] = [*picking(positions, len(needed)), *pruned_steps]
        else:
            columns = tuple(columns[index] for index in needed)
        sizes = tuple(self.sizes[index] for index in outputs) if self.sizes else ()
        return Block(columns, tuple(steps), self.role, len(outputs), sizes)

    def onnx(self, source: Symbol | BagSymbols) -> Symbol:
        x: Any = source
        for step in self.steps:
            if not isinstance(step, Expressible):
                raise OnnxExportError(
                    f"{type(step).__name__}, which encodes {listed(map(repr, self.columns))}, "
                    "has no ONNX form"
                )
            x = step.onnx(x)
        return cast(Symbol, x).astype(np.float32)


def chain(steps: Iterable[Primitive], source: np.ndarray | AnyBag) -> np.ndarray:
    x: Any = source
    for step in steps:
        x = step(x)
    return cast(np.ndarray, x)


def stack_columns(columns: Iterable[str], values: Mapping[str, np.ndarray]) -> np.ndarray:
    return np.array([values[name] for name in columns]).T


def column_values(
    rows: TypedRows, names: Iterable[str], vocabularies: Mapping[str, Vocabulary]
) -> Tensors:
    """Numbers as they are, and categories as their codes."""
    return {
        name: vocabularies[name](rows[name]) if name in vocabularies else numbers(rows, name)
        for name in names
    }


@dataclass(frozen=True)
class Encoder:
    """`levels` has each category's training levels, commonest first, and `texts` a text's terms.

    A regression target is divided by the column `exposure`, loses its `trend`, passes through
    `log_target`, and is standardised by `target_centre` and `target_spread`. With a `link`, a
    model's outputs are the logarithms of such values. `objective` is the loss on that scale. Every
    family must pass its outputs through `restore_target`, and then `add_offsets`.
    """

    levels: Mapping[str, pa.Array]
    blocks: tuple[Block, ...]
    target_centre: float = 0.0
    target_spread: float = 1.0
    trend: Trend | None = None
    link: LogLink | None = None
    texts: Mapping[str, Terms] = field(default_factory=dict)
    log_target: LogTarget | None = None
    objective: Objective = field(default_factory=Objective)
    exposure: str | None = None

    @cached_property
    def width(self) -> int:
        return sum(block.width for block in self.blocks)

    @property
    def spans(self) -> list[slice]:
        """Where each block lies in the matrix."""
        ends = accumulate(block.width for block in self.blocks)
        return [slice(end - block.width, end) for block, end in zip(self.blocks, ends, strict=True)]

    @property
    def constrained(self) -> np.ndarray:
        """For each output, whether its role is `monotone`."""
        flags = [block.role == "monotone" for block in self.blocks]
        return np.repeat(flags, [block.width for block in self.blocks])

    @property
    def columns(self) -> set[str]:
        """The columns that a table must have."""
        names = {name for block in self.blocks for name in block.columns}
        return names.union(filter(None, [self.trend.column if self.trend else None, self.exposure]))

    @cached_property
    def vocabularies(self) -> dict[str, Vocabulary]:
        return {name: Vocabulary(levels) for name, levels in self.levels.items()}

    @cached_property
    def _plan(self) -> list[tuple[Block, slice, bool]]:
        pairs = zip(self.blocks, self.spans, strict=True)
        return [(block, span, block.reads_text) for block, span in pairs]

    @cached_property
    def _coded(self) -> list[tuple[str, Vocabulary]]:
        """The categories that some block reads."""
        read = self.columns.difference(self.texts)
        return [pair for pair in self.vocabularies.items() if pair[0] in read]

    def bags(self, rows: pa.Table) -> dict[str, Bag]:
        return {name: terms(rows[name]) for name, terms in self.texts.items()}

    def values(self, rows: pa.Table, bags: Mapping[str, Bag]) -> Tensors:
        """As `column_values`. A text that is a category too gives its codes."""
        values = column_values(rows, self.columns.difference(self.texts), self.vocabularies)
        return values | {n: t.codes(bags[n]) for n, t in self.texts.items() if len(t.levels)}

    def _few_values(self, rows: FewRows) -> tuple[Mapping[str, AnyBag], Mapping[str, Any]]:
        """As `bags` and `values`, but the values may be lists."""
        values: dict[str, Any] = dict(rows.cells)
        for name, vocabulary in self._coded:
            values[name] = vocabulary.look_up(values[name])
        bags = {name: terms.of_few(values[name]) for name, terms in self.texts.items()}
        values |= {n: t.codes(bags[n]) for n, t in self.texts.items() if len(t.levels)}
        return bags, values

    def __call__(self, rows: TypedRows, bags: Mapping[str, Bag] | None = None) -> np.ndarray:
        """Typed rows to float32 of [rows, width]. `bags` are theirs, if the caller has them."""
        if isinstance(rows, FewRows):
            texts, values = self._few_values(rows)
        else:
            texts = bags = bags or self.bags(rows)
            values = self.values(rows, bags)
        matrix = np.empty((len(rows), self.width), np.float32)
        for block, span, reads_text in self._plan:
            x = texts[block.columns[0]] if reads_text else stack_columns(block.columns, values)
            matrix[:, span] = chain(block.steps, x)
        return matrix

    def onnx(self, inputs: Inputs) -> Symbol:
        """The ONNX form of `__call__`."""
        used = self.columns
        codes = {
            name: inputs.codes(name, levels) for name, levels in self.levels.items() if name in used
        }
        parts, of_text = [], {}
        for name, terms in self.texts.items():
            own = [block for block in self.blocks if block.reads_text and block.columns == (name,)]
            codes[name], *outputs = _text_onnx(inputs.text(name), terms, own)
            of_text[name] = iter(outputs)
        for block in self.blocks:
            if block.reads_text:
                parts.append(next(of_text[block.columns[0]]))
            elif block.columns[0] in codes:
                parts.append(block.onnx(concatenate([codes[name] for name in block.columns])))
            else:
                parts.append(block.onnx(inputs.numbers(block.columns)))
        return concatenate(parts)

    def pruned(self, outputs: np.ndarray) -> Self:
        """An encoder of these outputs alone, which are ascending. It holds only what they need.

        A category that is still read keeps all its levels, so that unseen ones can be counted.
        """
        blocks = tuple(
            block.pruned(in_block.astype(np.int64) - span.start)
            for block, span in zip(self.blocks, self.spans, strict=True)
            if len(in_block := outputs[(span.start <= outputs) & (outputs < span.stop)])
        )
        used = replace(self, blocks=blocks).columns
        levels = {name: values for name, values in self.levels.items() if name in used}
        texts = {name: terms for name, terms in self.texts.items() if name in used}
        return replace(self, blocks=blocks, levels=levels, texts=texts)

    def restore_target(self, outputs: np.ndarray) -> np.ndarray:
        outputs = outputs.astype(np.float64)
        standardised = self.link.mean(outputs) if self.link else outputs
        values = np.asarray(standardised * self.target_spread + self.target_centre)
        return self.log_target.undo(values) if self.log_target else values

    def restore_target_onnx(self, outputs: Symbol) -> Symbol:
        outputs = outputs.astype(np.float64)
        standardised = self.link.onnx(outputs) if self.link else outputs
        values = standardised * self.target_spread + self.target_centre
        return self.log_target.undo_onnx(values) if self.log_target else values

    def add_offsets(self, predicted: np.ndarray, rows: TypedRows) -> np.ndarray:
        """The trend, and then the exposure. predicted: [rows] or [rows, 1 + quantiles]."""
        if self.trend:
            predicted = self.trend.add(predicted.T, numbers(rows, self.trend.column)).T
        if self.exposure:
            predicted = (predicted.T * numbers(rows, self.exposure)).T
        return predicted

    def add_offsets_onnx(self, predicted: Symbol, inputs: Inputs) -> Symbol:
        def column(name: str) -> Symbol:
            values = inputs.numbers([name])
            return values if self.objective.quantiles else values.take(np.array(0))

        if self.trend:
            predicted = self.trend.onnx(predicted, column(self.trend.column))
        if self.exposure:
            exposures = column(self.exposure)
            predicted = predicted * exposures.below(0.0).where(np.nan, exposures)
        return predicted

    def standardise_target(self, y: np.ndarray, rows: pa.Table) -> np.ndarray:
        """Undoes `add_offsets`, and `restore_target` but for its link."""
        if self.exposure:
            y = (y.T / rows[self.exposure].to_numpy()).T
        if self.trend:
            y = self.trend.remove(y.T, rows[self.trend.column].to_numpy()).T
        if self.log_target:
            y = self.log_target.apply(y)
        return np.asarray((y - self.target_centre) / self.target_spread)

    def error_factors(self, rows: pa.Table) -> np.ndarray:
        """The factor by which `add_offsets` multiplies each row's error."""
        factors = rows[self.exposure].to_numpy() if self.exposure else np.ones(len(rows))
        if self.trend:
            factors = factors * self.trend.spread(rows[self.trend.column].to_numpy())
        return np.asarray(factors)

    def tensors(self) -> Tensors:
        """The whole encoder, under names that start with `encoder`."""
        tensors: Tensors = {}
        blocks = []
        for b, block in enumerate(self.blocks):
            blocks.append(vars(block) | {"steps": [type(step).__name__ for step in block.steps]})
            for s, step in enumerate(block.steps):
                for each in fields(step):
                    array = np.ascontiguousarray(getattr(step, each.name))
                    tensors[f"encoder.{b}.{s}.{each.name}"] = array
        for t, terms in enumerate(self.texts.values()):
            for each in fields(terms):
                tensors[f"encoder.text.{t}.{each.name}"] = getattr(terms, each.name)
        levels = {name: values.to_pylist() for name, values in self.levels.items()}
        layout = {each.name: getattr(self, each.name) for each in fields(self)}
        layout |= {"levels": levels, "blocks": blocks, "trend": self.trend and asdict(self.trend)}
        layout |= {"link": self.link and asdict(self.link), "texts": list(self.texts)}
        layout["log_target"] = self.log_target and asdict(self.log_target)
        layout["objective"] = self.objective.model_dump()
        return tensors | {"encoder": json_tensor(layout)}

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        def read(prefix: str, kind: Any) -> Any:
            return kind(*(tensors[f"encoder.{prefix}.{each.name}"] for each in fields(kind)))

        layout = tensor_json(tensors["encoder"])
        blocks = tuple(
            Block(
                tuple(block["columns"]),
                tuple(read(f"{b}.{s}", _PRIMITIVES[name]) for s, name in enumerate(block["steps"])),
                block["role"],
                block["width"],
                tuple(block["sizes"]),
            )
            for b, block in enumerate(layout["blocks"])
        )
        levels = {name: pa.array(values, pa.string()) for name, values in layout["levels"].items()}
        trend = Trend(**layout["trend"]) if layout.get("trend") else None
        link = LogLink(**layout["link"]) if layout.get("link") else None
        texts = {name: read(f"text.{t}", Terms) for t, name in enumerate(layout.get("texts", ()))}
        centre, spread = layout["target_centre"], layout["target_spread"]
        log_target = LogTarget(**layout["log_target"]) if layout.get("log_target") else None
        objective, exposure = Objective(**layout.get("objective", {})), layout.get("exposure")
        return cls(
            levels, blocks, centre, spread, trend, link, texts, log_target, objective, exposure
        )

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save(self.tensors())

    @classmethod
    def from_bytes(cls, saved: bytes) -> Self:
        return cls.from_tensors(safetensors.numpy.load(saved))


def _text_onnx(cells: Symbol, terms: Terms, blocks: list[Block]) -> list[Symbol]:
    """The codes of a text column, then the outputs of its blocks. The last cell is padding."""

    def encode(batch: Symbol) -> list[Symbol]:
        bag = terms.onnx(batch)
        codes = terms.codes_onnx(bag) if len(terms.levels) else batch.full(np.array(0))
        return [codes, *(block.onnx(bag) for block in blocks)]

    return [x.between(0, -1, axis=0) for x in cells.graph.map_batches(encode, [cells], _TEXT_ROWS)]


def json_tensor(value: object) -> np.ndarray:
    """JSON as a tensor of bytes, so that one safetensors file can describe itself."""
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def tensor_json(tensor: np.ndarray) -> Any:
    return json.loads(tensor.tobytes())

"""LIBSVM and LETOR: a label, perhaps `qid:`, then `index:value` pairs and perhaps a comment."""

import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from danetune.errors import InputError
from danetune.installation import require_extra
from danetune.tables.readers.files import File
from danetune.tables.readers.header import SAMPLE_ROWS
from danetune.tables.readers.limits import check_width
from danetune.tables.readers.source import BATCH_BYTES, Source
from danetune.tables.readers.text import blocks, shown

_CONTENT = re.compile(r"^[ \t]*+([^#\s][^#\n]*)", re.MULTILINE)
_LINE = re.compile(r"([-+]?[\d.,]++([eE][-+]?\d++)?+\s*)??((qid|\d+):[\w.+-]++\s*)*+")
_INDEX = re.compile(r"0|[1-9][0-9]{0,8}")


def is_libsvm(head: str, expected: Sequence[str]) -> bool:
    lines = _first_lines(head)
    fitting = [line for line in lines if _LINE.fullmatch(line)]
    if any(re.search(r"\s\w+:", line) for line in fitting):
        return len(fitting) * 2 > len(lines)
    # All-zero rows are bare labels and look like a CSV, unless the expected names are indices.
    numbered = len(expected) > 1 and all(map(_INDEX.fullmatch, expected))
    return numbered and len(fitting) == len(lines) > 0 and "," not in "".join(lines)


def _first_lines(head: str) -> list[str]:
    return [match[1] for match in islice(_CONTENT.finditer(head), SAMPLE_ROWS)]


class Libsvm(Source):
    """A feature is named by its index as written, so zero- or one-based is never guessed."""

    def __init__(self, file: File, head: str, encoding: str, expected: Sequence[str]) -> None:
        require_extra("sklearn", f"Reading {file.name} as LIBSVM")
        self._file = file
        self._encoding = encoding
        first = _first_lines(head)[0].split()
        self._labelled = ":" not in first[0]
        self._grouped = any(word.startswith("qid:") for word in first)
        saved = [int(name) for name in expected if _INDEX.fullmatch(name)]
        low, high, self._integer_labels = 1, max(saved, default=0), True
        for features, labels, _ in self._parsed():
            low = min(low, features.indices.min(initial=1))
            high = max(high, features.indices.max(initial=0))
            check_width(file.name, high)
            self._integer_labels &= bool(
                np.all((labels == np.rint(labels)) & (np.abs(labels) < 2**53))
            )
        notices = []
        if low == 0 and saved and 0 not in saved:
            notices.append(f"{file.name} counts from index 0, which the model does not use.")
        self._width = high + 1
        indices = map(str, range(min([low, *saved]), self._width))
        names = ["label"] * self._labelled + ["qid"] * self._grouped + list(indices)
        super().__init__(file.name, names, notices)

    def _pieces(self, columns: list[str]) -> Iterator[pa.Table]:
        names = [name for name in columns if name.isdigit()]
        step = max(1, BATCH_BYTES // (8 * len(names) + 1))
        for features, labels, groups in self._parsed():
            features.resize(len(labels), self._width)
            features = features[:, [int(name) for name in names]]
            labels = labels.astype(np.int64) if self._integer_labels else labels
            for start in range(0, len(labels), step):
                rows = slice(start, start + step)
                arrays = dict(zip(names, features[rows].toarray(order="F").T, strict=True))
                arrays["label"] = labels[rows]
                if self._grouped:
                    arrays["qid"] = groups[rows]
                yield pa.table(arrays).select(columns)

    def _parsed(self) -> Iterator[tuple[Any, Any, Any]]:
        """Each block's sparse features, labels and query ids."""
        for first, block in blocks(self._file, self._encoding):
            try:
                yield self._parse(block)
            except (ValueError, OverflowError):
                for line, text in enumerate(block.split("\n"), first):
                    self._check(line, text)
                raise

    def _parse(self, text: str) -> tuple[Any, Any, Any]:
        from sklearn.datasets import load_svmlight_file

        data = io.BytesIO((text if self._labelled else _CONTENT.sub(r"0 \1", text)).encode())
        features, labels, groups = load_svmlight_file(data, zero_based=True, query_id=True)
        if len(groups) != len(labels) * self._grouped:
            raise ValueError("either every line has a qid, or none has")
        return features, labels, groups

    def _check(self, line: int, text: str) -> None:
        try:
            self._parse(text)
        except (ValueError, OverflowError) as error:
            raise InputError(
                f"Line {line} of {self._file.name} ({shown(text)}) is not valid LIBSVM: "
                f"{str(error)[:200].rstrip('.')}."
            ) from error

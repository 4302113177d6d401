"""What the kernels are given. Each tuple holds arrays in a call, and pointers inside a kernel.

A tile holds the activations of one ghost batch, one line a feature: the raw features, then each
layer's outputs, then the sum that the head takes.
"""

from typing import Generic, NamedTuple, TypeVar

Floats = TypeVar("Floats")
Ints = TypeVar("Ints")
Number = TypeVar("Number")


class Layer(NamedTuple, Generic[Number]):
    """A row of `Network.layers`. One more row, with no groups, stands for the head."""

    inputs: Number
    outputs: Number
    line: Number  # Where its outputs start, in a tile and in `order`.
    first_input: Number  # Where its inputs start, in `used` and in `starts`.
    first_source: Number
    sources: Number
    mask: Number  # Where it starts in the flat tensors of `layout`.
    weight: Number
    norm: Number


class Group(NamedTuple, Generic[Number]):
    """A row of `Network.groups`. Its weights are `inputs` rows, `pitch` apart."""

    live: Number
    inputs: Number
    weight: Number
    pitch: Number


class Network(NamedTuple, Generic[Floats, Ints, Number]):
    """The blocks, with each mask multiplied into the weights of its live inputs."""

    depth: Number  # How many layers there are, shortcuts included.
    width: Number
    layers: Ints
    sources: Ints  # The first line of each term of a layer's input.
    shares: Floats  # That term's factor.
    groups: Ints
    live: Ints
    used: Ints  # For each input of each layer, whether some group reads it.
    order: Ints  # Each layer's units, starting with those that a later layer reads.
    read: Ints  # For each layer, how many those are.
    weight: Floats  # A row has a value and a gate for each unit, in `order`.
    gain: Floats
    bias: Floats


class Rows(NamedTuple, Generic[Floats, Ints, Number]):
    """Some rows, and one thread's room to work on them."""

    span: Number  # Their number, padded to whole strips.
    stride: Number  # From one line to the next.
    tile: Floats
    x: Floats  # One layer's input.
    z: Floats  # Some of one group's products.
    live: Ints  # Where each of one group's live inputs starts in `x`.


class Row(NamedTuple, Generic[Floats, Ints, Number]):
    """One row, and the room to work on it."""

    values: Floats  # As a tile of one row, and then the outputs of each of the head's layers.
    x: Floats  # One layer's input, and a spare register.


class Head(NamedTuple, Generic[Floats, Ints, Number]):
    """All the head's layers, laid out for one row."""

    depth: Number
    sizes: Ints  # Each layer's inputs, and its outputs padded to whole panels.
    weight: Floats  # Each layer's panels.


class Ghost(NamedTuple, Generic[Floats, Ints, Number]):
    """What makes rows a ghost batch. Its statistics are laid out as the norms are."""

    rows: Number
    real: Floats  # A line of 1 for each row, then 0 for the padding.
    noise: Floats  # Dropout's factors: each input of each layer takes a stretch.
    starts: Ints  # Where each stretch starts.
    centres: Floats  # The mean of each input of one layer.
    means: Floats
    variances: Floats


class Gradients(NamedTuple, Generic[Floats, Ints, Number]):
    """Each has the layout of its namesake, and is added to."""

    to_raw: Ints  # For each raw feature, whether it needs its gradient.
    wanted: Ints  # Room for the places in a group of the inputs that need theirs.
    tile: Floats
    x: Floats
    weight: Floats
    gain: Floats
    bias: Floats


class Parameters(NamedTuple, Generic[Floats, Ints, Number]):
    """The flat tensors of `layout`, or their gradients."""

    logits: Floats
    weight: Floats


class Masks(NamedTuple, Generic[Floats, Ints, Number]):
    values: Floats
    wanted: Ints  # For each line of a tile, whether a layer reads it. Starts as zeros.


class Linear(NamedTuple, Generic[Floats, Ints, Number]):
    """A layer of the head. weight: [outputs, inputs]."""

    inputs: Number
    outputs: Number
    weight: Floats
    bias: Floats
    relu: Number


class Lines(NamedTuple, Generic[Floats, Ints, Number]):
    """The inputs or the outputs of a layer of the head."""

    span: Number
    stride: Number
    values: Floats
    active_count: Ints  # One number: how many lines a ReLU has not made 0 in every row.
    active: Ints  # A row of `Active` for each of those.


class Active(NamedTuple, Generic[Number]):
    """A line of the head. Its offsets are stored, since multiplying would slow the products."""

    line: Number
    start: Number  # In `values`.
    weight: Number  # In the weights that make it.


class LinearGradients(NamedTuple, Generic[Floats, Ints, Number]):
    """The active lines of `out` are given, and those of `x` written. The others are added to."""

    out: Floats
    x: Floats
    pitch: Number  # Of the weights' rows: the inputs, rounded up to a multiple of four.
    weight: Floats
    bias: Floats

# docs/guides/search-spaces.md describes this format, and docs/reference/rivals.md each parameter.
default:
  space:
    layers: {low: 2, high: 5}
    width: [64, 128, 256, 512]
    epochs: {low: 8, high: 128, log: true}
    learning_rate: {low: 0.002, high: 0.03, log: true}
    weight_decay: {low: 0.002, high: 0.2, log: true}
    dropout: {low: 0.05, high: 0.4, or_zero: true}
    l1: {low: 1.0e-7, high: 1.0e-3, log: true}
    periodic: {choices: [0, 3], needs: number}
    frequency: {low: 0.05, high: 4.0, log: true, needs: number, when: {periodic: 3}}
    statistics: {choices: [ordered, none], needs: category}
    one_hot: {choices: [4, 32], needs: category}
    embedding: {choices: [0, 4], needs: category}
  first:
    - {layers: 3, width: 128, epochs: 16, learning_rate: 0.008}
    - {layers: 3, width: 256, epochs: 40, learning_rate: 0.008, dropout: 0.1, periodic: 3}
  # Embedding every number of a wide table would multiply its cost.
  wide:
    columns: 200
    space: {periodic: 0, frequency: 1.0}

# The baseline of Popov et al. (2019), with the inputs that DANet's paper preset has.
paper:
  space:
    layers: {low: 2, high: 7}
    width: [128, 256, 512, 1024]
    learning_rate: {low: 1.0e-4, high: 0.01}
    dropout: {low: 0.0, high: 0.5}
    l1: {low: 1.0e-7, high: 1.0e-3, log: true}
    epochs: 200
    batch_size: 1024
    optimizer: adam
    schedule: constant
    min_batches: 1
    weight_decay: 0.0
    scaling: quantile
    statistics: leave_one_out
    prior_weight: 1.0e-3
    one_hot: 0
    counts: false
    pairs: 0
  first:
    - {layers: 3, width: 256, learning_rate: 0.001, dropout: 0.1}

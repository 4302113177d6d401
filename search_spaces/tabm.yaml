# docs/guides/search-spaces.md describes this format, and docs/reference/rivals.md each parameter.
default:
  space:
    members: [4, 8, 16]
    layers: {low: 2, high: 4}
    width: [64, 128, 256]
    epochs: {low: 6, high: 64, log: true}
    learning_rate: {low: 0.003, high: 0.04, log: true}
    weight_decay: {low: 0.002, high: 0.2, log: true}
    dropout: {low: 0.05, high: 0.3, or_zero: true}
    bins: {low: 4, high: 128, log: true, needs: number}
    bin_outputs: {choices: [4, 8, 16], needs: number}
    statistics: {choices: [ordered, none], needs: category}
    one_hot: {choices: [4, 32], needs: category}
    embedding: {choices: [0, 4], needs: category}
  first:
    - {members: 4, layers: 2, width: 128, epochs: 12, bins: 16, bin_outputs: 4}
    - {members: 4, epochs: 8, bins: 0, curves: 3, one_hot: 16, weight_decay: 0.3,
       only: {needs: number, tasks: [binary, regression]}}
    - {members: 8, layers: 3, width: 128, epochs: 24, learning_rate: 0.012, dropout: 0.1}
  # Embedding every number of a wide table would multiply its cost.
  wide:
    columns: 200
    space: {bins: 0, bin_outputs: 8, curves: 0}

# DANet's paper is older than TabM. This is the space of Gorishniy et al. (2025), for a GPU.
paper:
  space:
    members: 32
    layers: {low: 1, high: 4}
    width: {low: 64, high: 1024}
    learning_rate: {low: 1.0e-4, high: 0.005, log: true}
    weight_decay: {low: 1.0e-4, high: 0.1, log: true, or_zero: true}
    dropout: {low: 0.0, high: 0.5, or_zero: true}
    bins: {low: 2, high: 128, needs: number}
    bin_outputs: {low: 8, high: 32, needs: number}
    epochs: 100
    batch_size: 256
    optimizer: adam
    schedule: constant
    min_batches: 1
    link: identity
    scaling: quantile
    statistics: leave_one_out
    prior_weight: 1.0e-3
    one_hot: 0
    counts: false
    pairs: 0
  first:
    - {layers: 2, width: 128, learning_rate: 0.002, weight_decay: 3.0e-4, dropout: 0.1, bins: 48}

# docs/guides/search-spaces.md describes this format, and docs/reference/rivals.md each parameter.
default:
  space:
    formulas: [20, 40, 80, 160]
    beta: {low: 0.7, high: 1.6}
    epochs: {low: 8, high: 96, log: true}
    learning_rate: {low: 0.015, high: 0.15, log: true}
    head_rate: {low: 2.0, high: 50.0, log: true}
    periodic: {choices: [0, 3], needs: number}
    frequency: {low: 0.05, high: 4.0, log: true, needs: number, when: {periodic: 3}}
    statistics: {choices: [ordered, none], needs: category}
    one_hot: {choices: [4, 32], needs: category}
    embedding: {choices: [0, 4], needs: category}
  first:
    - {formulas: 40, epochs: 16}
    - {formulas: 80, epochs: 40, beta: 1.3}
  # Embedding every number of a wide table would multiply its cost.
  wide:
    columns: 200
    space: {periodic: 0, frequency: 1.0}

# The grid of Katzir et al. (2021).
paper:
  space:
    formulas: [64, 128, 256, 512, 1024, 2048, 3072]
    beta: [0.1, 0.4, 0.7, 1.0, 1.3, 1.6]
    epochs: 200
    batch_size: 2048
    optimizer: adam
    schedule: one_cycle
    learning_rate: 0.05
    head_rate: 1.0
    min_batches: 1
    weight_decay: 0.0
    scaling: standard
    statistics: leave_one_out
    prior_weight: 1.0e-3
    one_hot: 0
    counts: false
    pairs: 0
  first:
    - {formulas: 64, beta: 1.3}

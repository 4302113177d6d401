# docs/guides/search-spaces.md describes this format, and docs/reference/rivals.md each parameter.
default:
  space:
    layers: [1, 2]
    trees: [32, 64, 128, 256]
    depth: {low: 3, high: 6}
    extra_outputs: {choices: [0, 1], when: {layers: 2}}
    epochs: {low: 6, high: 64, log: true}
    learning_rate: {low: 0.02, high: 0.15, log: true}
    choice_rate: {low: 1.0, high: 10.0, log: true}
    response_rate: {low: 5.0, high: 60.0, log: true}
    periodic: {choices: [0, 3], needs: number}
    frequency: {low: 0.05, high: 4.0, log: true, needs: number, when: {periodic: 3}}
    statistics: {choices: [ordered, none], needs: category}
    one_hot: {choices: [4, 32], needs: category}
    embedding: {choices: [0, 4], needs: category}
  first:
    - {trees: 64, depth: 4, epochs: 12}
    - {trees: 64, depth: 4, epochs: 16, periodic: 3}
    - {trees: 128, depth: 6, epochs: 24}
  # Embedding every number of a wide table would multiply its cost.
  wide:
    columns: 200
    space: {periodic: 0, frequency: 1.0}

# Popov et al. (2019). Their trees have 2 or 3 outputs, so 1 or 2 extra for a regression.
paper:
  space:
    layers: [2, 4, 8]
    trees: [1024, 2048]
    depth: [6, 8]
    extra_outputs: [1, 2]
    epochs: 200
    batch_size: 1024
    optimizer: qhadam_node
    schedule: constant
    learning_rate: 0.001
    choice_rate: 1.0
    response_rate: 1.0
    min_batches: 1
    weight_decay: 0.0
    scaling: quantile
    statistics: leave_one_out
    prior_weight: 1.0e-3
    one_hot: 0
    counts: false
    pairs: 0
  first:
    - {layers: 2, trees: 1024, depth: 6, extra_outputs: 1}

# docs/guides/search-spaces.md describes this format, and docs/reference/rivals.md each parameter.
default:
  space:
    width: [8, 16, 32, 64]
    steps: {low: 1, high: 5}
    gamma: {low: 1.0, high: 2.0}
    sparsity: {low: 1.0e-6, high: 0.01, log: true, or_zero: true}
    epochs: {low: 8, high: 96, log: true}
    learning_rate: {low: 0.015, high: 0.12, log: true}
    weight_decay: {low: 0.002, high: 0.2, log: true}
    statistics: {choices: [ordered, none], needs: category}
    one_hot: {choices: [4, 32], needs: category}
    embedding: {choices: [0, 4], needs: category}
  first:
    - {width: 32, steps: 2, epochs: 16}
    - {width: 32, steps: 3, epochs: 40}

# After Arik and Pfister (2019). Their momentum is 1 - this one.
paper:
  space:
    width: [8, 16, 24, 32, 64, 128]
    steps: {low: 3, high: 10}
    gamma: [1.0, 1.2, 1.5, 2.0]
    sparsity: [0.0, 1.0e-6, 1.0e-4, 0.001, 0.01, 0.1]
    learning_rate: [0.005, 0.01, 0.02, 0.025]
    batch_size: [256, 512, 1024, 2048, 4096, 8192, 16384, 32768]
    ghost_batch: [256, 512, 1024, 2048, 4096]
    momentum: [0.02, 0.05, 0.1, 0.2, 0.3, 0.4]
    epochs: 200
    optimizer: adam
    schedule: decay
    min_batches: 1
    weight_decay: 0.0
    scaling: standard
    statistics: leave_one_out
    prior_weight: 1.0e-3
    one_hot: 0
    counts: false
    pairs: 0
  first:
    - {width: 16, steps: 3, learning_rate: 0.02, batch_size: 4096, ghost_batch: 512, momentum: 0.3}

# docs/guides/search-spaces.md describes this format and each parameter.
default:
  space:
    depth: [2, 4, 8, 12]
    width: [2, 3, 5]
    hidden: [32, 64]
    features: [64, 96, 128]
    head_second: [0, 192]
    epochs: {low: 3, high: 64, log: true}
    batch_size: {choices: [1024, 4096], needs: gpu}
    optimizer: [muon, adamw]
    learning_rate: {low: 0.008, high: 0.05, log: true}
    mask_rate: {low: 0.5, high: 4.0, log: true}
    weight_decay: {low: 0.05, high: 2.0, log: true}
    shortcut_dropout: [0.0, 0.1]
    head_dropout: {low: 0.05, high: 0.3, or_zero: true}
    pieces: {choices: [8, 32, 128], needs: number}
    prior_weight: {low: 0.5, high: 20.0, log: true, needs: category}
    one_hot: {choices: [4, 16, 32], needs: category}
    embedding: {choices: [0, 4], needs: category}
  first:
    # On a GPU, a wider net takes little longer. Batches of 4,096 learn less in the same time.
    - {depth: 2, width: 2, epochs: 8, batch_size: 1024, curves: 5, pieces: 512,
       only: {min_rows: 100001, needs: gpu}}
    - {depth: 4, width: 2, hidden: 64, features: 128, head_first: 256, head_second: 256, epochs: 12,
       batch_size: 1024, curves: 5, pieces: 512, only: {min_rows: 100001, needs: gpu}}
    - {depth: 4, width: 2, hidden: 48, epochs: 8, batch_size: 2048, weight_decay: 1.0, embedding: 4,
       only: {min_rows: 100001, needs: gpu}}
    # An epoch of a tiny table is only a few batches.
    - {depth: 2, width: 2, epochs: 24, learning_rate: 0.01, weight_decay: 4.0, pieces: 8,
       only: {max_rows: 399}}
    - {depth: 2, width: 2, epochs: 6, learning_rate: 0.01, weight_decay: 4.0, pieces: 8,
       only: {min_rows: 400, max_rows: 5000}}
    - {depth: 2, width: 2, epochs: 30, weight_decay: 0.3, pieces: 32,
       only: {min_rows: 5001, max_rows: 25000, tasks: [multiclass]}}
    - {depth: 2, width: 2, epochs: 8, weight_decay: 1.0, only: {max_rows: 25000}}
    - {depth: 2, width: 2, epochs: 4, weight_decay: 1.0, embedding: 4,
       only: {min_rows: 25001, max_rows: 100000}}
    - {depth: 2, width: 2, epochs: 8, batch_size: 1024, curves: 5, pieces: 512,
       only: {min_rows: 100001}}
    - {depth: 2, width: 2, epochs: 30, weight_decay: 0.3, pieces: 32, only: {tasks: [multiclass]}}
    - {depth: 4, width: 2, hidden: 48, epochs: 14, weight_decay: 1.0, head_second: 0}
    - {depth: 2, width: 3, epochs: 5, weight_decay: 1.0, head_dropout: 0.3, shortcut_dropout: 0.15,
       one_hot: 4, only: {tasks: [binary]}}
    - {depth: 4, width: 2, hidden: 64, features: 128, head_first: 256, head_second: 256, epochs: 60,
       weight_decay: 0.3, pieces: 32, only: {min_rows: 5001, tasks: [multiclass]}}
  student:
    - {depth: 4, width: 2, hidden: 64, features: 128, head_first: 256, head_second: 256, epochs: 16,
       batch_size: 1024, curves: 5, pieces: 512, swap: 0.1, weight_decay: 0.3,
       only: {min_rows: 100001, needs: gpu}}
    - {depth: 2, width: 2, epochs: 8, batch_size: 1024, curves: 5, pieces: 512, swap: 0.1,
       weight_decay: 0.05, embedding: 4, only: {min_rows: 100001, needs: gpu}}
    - {depth: 2, width: 2, epochs: 8, batch_size: 1024, curves: 5, pieces: 512, swap: 0.1,
       weight_decay: 0.05, only: {min_rows: 100001}}
    - {depth: 2, width: 2, epochs: 12, weight_decay: 0.05, pieces: 32, embedding: 4,
       only: {min_columns: 40}}
    - {depth: 2, width: 2, features: 128, head_first: 256, head_second: 256, epochs: 12,
       weight_decay: 0.05, swap: 0.1, jitter: 0.1, only: {tasks: [multiclass]}}
    - {depth: 4, width: 2, features: 64, epochs: 12, curves: 4, pieces: 256, weight_decay: 0.05,
       embedding: 4, swap: 0.1, jitter: 0.1}
  student_space:
    depth: [2, 4, 6]
    width: [2, 3]
    hidden: [32, 48, 64]
    features: [64, 96, 128]
    head_first: [128, 192, 256, 384]
    head_second: [128, 192, 256]
    learning_rate: {low: 0.01, high: 0.04, log: true}
    weight_decay: {low: 0.02, high: 0.2, log: true}
    shortcut_dropout: 0.0
    head_dropout: 0.0
    curves: {choices: [3, 4, 6], needs: number}
    pieces: {choices: [32, 128, 256, 512], needs: number}
    embedding: {choices: [4, 8, 0], needs: category}
    swap: [0.1, 0.03, 0.15, 0.25]
    jitter: {choices: [0.1, 0.0], needs: number}
    temperature: [2.0, 1.0, 3.0]
  # Curves, Muon and masks that start dense would each multiply a wide table's cost.
  wide:
    columns: 200
    space: {curves: 0, optimizer: adamw, mask_spread: 1.0, hidden: 32, features: 64}

# Chen et al. (2022), "Implementation details", and its two networks.
paper:
  space:
    depth: [20, 32]
    width: 5
    hidden: 32
    features: 64
    head_first: 256
    head_second: 512
    shortcut: raw
    shortcut_dropout: 0.1
    head_dropout: 0.1
    weight_deviation: paper
    mask_spread: 1.0
    epochs: 500
    batch_size: 8192
    min_batches: 1
    ghost_batch: 256
    optimizer: qhadam
    schedule: decay
    learning_rate: 0.008
    mask_rate: 1.0
    weight_decay: 1.0e-5
    decay_rows: 0
    link: identity
    scaling: quantile
    curves: 0
    statistics: leave_one_out
    prior_weight: 1.0e-3
    one_hot: 0
    counts: false
    pairs: 0
  first:
    - {depth: 20}
    - {depth: 32}
  wide:
    columns: 500
    space: {width: 8, hidden: 48, features: 96}

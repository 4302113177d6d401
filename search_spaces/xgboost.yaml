default:
  space:
    learning_rate: {low: 0.025, high: 0.2, log: true}
    max_depth: {low: 3, high: 10}
    min_child_weight: {low: 0.001, high: 20.0, log: true}
    subsample: {low: 0.6, high: 1.0}
    colsample_bytree: {low: 0.5, high: 1.0}
    colsample_bylevel: {low: 0.3, high: 1.0}
    reg_alpha: {low: 0.001, high: 5.0, log: true, or_zero: true}
    reg_lambda: {low: 0.01, high: 20.0, log: true}
    categories: {choices: [native, one_hot, statistics], needs: category}
    # 1 keeps every level that may be stored: by default, those of 3 rows or more.
    min_count: {choices: [1, 5, 20], needs: category, when: {categories: native}}
    max_cat_threshold: {low: 2, high: 64, log: true, needs: category, when: {categories: native}}
    pairs: {choices: [0, 32], needs: category, when: {categories: statistics}}
    derived: {choices: [0, 12], needs: number}
    link: {choices: [identity, log], needs: skewed}
  first:
    - {learning_rate: 0.05, max_depth: 4, subsample: 0.8, colsample_bytree: 0.6, categories: native,
       only: {max_rows: 5000}}
    - {learning_rate: 0.08, max_depth: 5, subsample: 0.8, colsample_bylevel: 0.5, min_count: 20,
       only: {min_rows: 5001, max_rows: 50000, tasks: [binary]}}
    - {learning_rate: 0.1, max_depth: 7, subsample: 0.8, colsample_bylevel: 0.4, derived: 12,
       categories: statistics, only: {min_rows: 5001, tasks: [regression]}}
    # A large classification starts with a quick one, which may be all that there is time for.
    - {learning_rate: 0.25, max_depth: 7, subsample: 0.8, colsample_bylevel: 0.5, min_count: 20,
       only: {min_rows: 50001, tasks: [binary]}}
    - {learning_rate: 0.3, rounds: 40, max_depth: 8, subsample: 0.8, colsample_bylevel: 0.5,
       min_count: 20, only: {min_rows: 5001, tasks: [multiclass]}}
    - {learning_rate: 0.08, max_depth: 9, subsample: 0.8, colsample_bylevel: 0.5,
       categories: statistics, pairs: 32, only: {min_rows: 50001, tasks: [binary, multiclass]}}

# The space of the NODE paper, which the DANet paper follows. Its bounds are powers of e.
paper:
  space:
    rounds: 2048
    learning_rate: {low: 9.12e-4, high: 1.0, log: true}
    max_depth: {low: 2, high: 10}
    subsample: {low: 0.5, high: 1.0}
    colsample_bytree: {low: 0.5, high: 1.0}
    colsample_bylevel: {low: 0.5, high: 1.0}
    min_child_weight: {low: 1.125e-7, high: 148.4, log: true}
    reg_alpha: {low: 1.125e-7, high: 7.389, log: true, or_zero: true}
    reg_lambda: {low: 1.125e-7, high: 7.389, log: true, or_zero: true}
    gamma: {low: 1.125e-7, high: 7.389, log: true, or_zero: true}
  first:
    - {learning_rate: 0.1}

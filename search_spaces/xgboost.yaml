default:
  space:
    learning_rate: {low: 0.01, high: 0.2, log: true}
    max_depth: {low: 3, high: 10}
    min_child_weight: {low: 0.001, high: 20.0, log: true}
    subsample: {low: 0.6, high: 1.0}
    colsample_bytree: {low: 0.5, high: 1.0}
    colsample_bylevel: {low: 0.5, high: 1.0}
    reg_alpha: {low: 0.001, high: 5.0, log: true, or_zero: true}
    reg_lambda: {low: 0.01, high: 20.0, log: true}
    categories: {choices: [native, one_hot, statistics], needs: category}
    min_count: {choices: [1, 5, 20], needs: category, when: {categories: native}}
    max_cat_threshold: {low: 2, high: 64, log: true, needs: category, when: {categories: native}}
  first:
    - {learning_rate: 0.1, subsample: 0.9, colsample_bylevel: 0.8, categories: one_hot}
    - {learning_rate: 0.04, max_depth: 8, subsample: 0.8, colsample_bytree: 0.8,
       colsample_bylevel: 0.7, categories: statistics}
    - {learning_rate: 0.05, max_depth: 4, subsample: 0.8, colsample_bytree: 0.6, categories: native}

# The space of the NODE paper, which the DANet paper follows. Its ends are powers of e.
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

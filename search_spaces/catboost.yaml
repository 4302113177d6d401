default:
  space:
    learning_rate: {low: 0.02, high: 0.2, log: true}
    depth: {low: 4, high: 8}
    border_count: [32, 128, 254]
    l2_leaf_reg: {low: 0.1, high: 10.0, log: true}
    random_strength: {low: 0.1, high: 10.0, log: true}
    subsample: {low: 0.7, high: 1.0}
    leaf_estimation_iterations: {low: 1, high: 10, log: true}
    boosting_type: [Plain, Ordered]
    one_hot_max_size: {choices: [2, 10, 32], needs: category}
    max_ctr_complexity: {low: 1, high: 4, needs: category}
    derived: {choices: [0, 12], needs: number}
    link: {choices: [identity, log], needs: skewed}
  first:
    - {learning_rate: 0.12, depth: 5, border_count: 32, one_hot_max_size: 10, max_ctr_complexity: 1,
       only: {max_rows: 5000, max_columns: 200}}
    - {learning_rate: 0.08, depth: 7, one_hot_max_size: 10,
       only: {min_rows: 5001, max_rows: 50000, max_columns: 200, tasks: [binary]}}
    - {learning_rate: 0.15, depth: 7, border_count: 128, one_hot_max_size: 10,
       max_ctr_complexity: 1, derived: 12,
       only: {min_rows: 5001, max_columns: 200, tasks: [regression]}}
    # A large or wide table starts with a quick one, which may be all that there is time for.
    - {learning_rate: 0.3, rounds: 150, border_count: 64, subsample: 0.5, one_hot_max_size: 10,
       max_ctr_complexity: 1, only: {min_rows: 50001, max_columns: 200, tasks: [binary]}}
    - {learning_rate: 0.35, rounds: 60, border_count: 32, subsample: 0.5, one_hot_max_size: 10,
       max_ctr_complexity: 1, only: {min_rows: 5001, max_columns: 200, tasks: [multiclass]}}
    - {learning_rate: 0.25, rounds: 60, depth: 4, border_count: 16, max_ctr_complexity: 1,
       only: {min_columns: 201}}
    - {learning_rate: 0.12, depth: 8, one_hot_max_size: 10,
       only: {min_rows: 50001, max_columns: 200, tasks: [binary]}}

# The space of the NODE paper, which the DANet paper follows.
paper:
  space:
    rounds: 2048
    learning_rate: {low: 6.738e-3, high: 1.0, log: true}
    random_strength: {low: 1, high: 20}
    one_hot_max_size: {low: 0, high: 25, needs: category}
    l2_leaf_reg: {low: 1.0, high: 10.0, log: true}
    bagging_temperature: {low: 0.0, high: 1.0}
    leaf_estimation_iterations: {low: 1, high: 10}
  first:
    - {learning_rate: 0.1, bagging_temperature: 1.0}

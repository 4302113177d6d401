default:
  space:
    learning_rate: {low: 0.02, high: 0.2, log: true}
    depth: {low: 4, high: 8}
    l2_leaf_reg: {low: 0.1, high: 10.0, log: true}
    random_strength: {low: 0.1, high: 10.0, log: true}
    subsample: {low: 0.7, high: 1.0}
    leaf_estimation_iterations: {low: 1, high: 10, log: true}
    boosting_type: [Plain, Ordered]
    one_hot_max_size: {choices: [2, 10, 32], needs: category}
    max_ctr_complexity: {low: 1, high: 4, needs: category}
  first:
    - {learning_rate: 0.15, one_hot_max_size: 10, max_ctr_complexity: 1}
    - {learning_rate: 0.08, depth: 7, one_hot_max_size: 10}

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

default:
  space:
    learning_rate: {low: 0.01, high: 0.2, log: true}
    num_leaves: {low: 4, high: 255, log: true}
    min_data_in_leaf: {low: 1, high: 64, log: true}
    feature_fraction: {low: 0.4, high: 1.0}
    bagging_fraction: {low: 0.7, high: 1.0}
    lambda_l2: {low: 0.01, high: 20.0, log: true}
    extra_trees: [false, true]
    categories: {choices: [native, one_hot, statistics], needs: category}
    min_count: {choices: [1, 5, 20], needs: category, when: {categories: native}}
    cat_smooth: {low: 0.1, high: 100.0, log: true, needs: category, when: {categories: native}}
    min_data_per_group: {low: 2, high: 200, log: true, needs: category, when: {categories: native}}
    enable_bundle: {choices: [true, false], needs: category, when: {categories: one_hot}}
  first:
    - {learning_rate: 0.1, feature_fraction: 0.9, bagging_fraction: 0.9, categories: statistics}
    - {learning_rate: 0.04, num_leaves: 127, min_data_in_leaf: 10, feature_fraction: 0.7,
       bagging_fraction: 0.9, categories: one_hot}
    - {learning_rate: 0.05, num_leaves: 15, feature_fraction: 0.6, categories: native}

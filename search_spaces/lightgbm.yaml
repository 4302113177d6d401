default:
  space:
    learning_rate: {low: 0.025, high: 0.2, log: true}
    num_leaves: {low: 4, high: 255, log: true}
    min_data_in_leaf: {low: 1, high: 64, log: true}
    max_bin: [63, 255, 1023]
    feature_fraction: {low: 0.15, high: 1.0}
    bagging_fraction: {low: 0.7, high: 1.0}
    lambda_l2: {low: 0.01, high: 20.0, log: true}
    extra_trees: [false, true]
    categories: {choices: [native, one_hot, statistics], needs: category}
    # 1 keeps every level that may be stored: by default, those of 3 rows or more.
    min_count: {choices: [1, 5, 20], needs: category, when: {categories: native}}
    cat_smooth: {low: 0.1, high: 100.0, log: true, needs: category, when: {categories: native}}
    min_data_per_group: {low: 2, high: 200, log: true, needs: category, when: {categories: native}}
    pairs: {choices: [0, 32], needs: category, when: {categories: statistics}}
    derived: {choices: [0, 12], needs: number}
    link: {choices: [identity, log], needs: skewed}
  first:
    # Every table matches one of the next six.
    - {learning_rate: 0.05, num_leaves: 16, min_data_in_leaf: 5, feature_fraction: 0.1,
       lambda_l2: 2, only: {min_columns: 201}}
    - {learning_rate: 0.08, num_leaves: 8, max_bin: 63, min_data_in_leaf: 5, feature_fraction: 0.4,
       lambda_l2: 2, only: {max_rows: 5000, max_columns: 200}}
    - {learning_rate: 0.15, feature_fraction: 0.7, lambda_l2: 0.1, min_count: 20,
       only: {min_rows: 5001, max_columns: 200, tasks: [multiclass]}}
    - {learning_rate: 0.1, num_leaves: 48, min_data_in_leaf: 10, feature_fraction: 0.5,
       lambda_l2: 2, min_count: 20, derived: 12,
       only: {min_rows: 5001, max_columns: 200, tasks: [regression]}}
    - {learning_rate: 0.1, min_data_in_leaf: 5, feature_fraction: 0.5, lambda_l2: 2, min_count: 20,
       only: {min_rows: 5001, max_rows: 50000, max_columns: 200, tasks: [binary]}}
    - {learning_rate: 0.1, num_leaves: 127, max_bin: 1023, min_data_in_leaf: 5,
       feature_fraction: 0.5, lambda_l2: 2, min_count: 20,
       only: {min_rows: 50001, max_columns: 200, tasks: [binary]}}
    - {learning_rate: 0.05, num_leaves: 63, max_bin: 63, min_data_in_leaf: 30,
       feature_fraction: 0.25, lambda_l2: 10, categories: statistics, pairs: 32,
       only: {min_rows: 5001, needs: category, tasks: [binary]}}
    - {learning_rate: 0.1, num_leaves: 12, max_bin: 1023, min_data_in_leaf: 2,
       feature_fraction: 0.3, lambda_l2: 2,
       only: {min_rows: 5001, max_rows: 50000, tasks: [binary]}}
    - {learning_rate: 0.08, num_leaves: 63, feature_fraction: 0.5, lambda_l2: 5, extra_trees: true,
       categories: statistics, pairs: 16,
       only: {min_rows: 5001, max_rows: 50000, needs: category, tasks: [binary]}}
    - {learning_rate: 0.05, num_leaves: 8, max_bin: 63, min_data_in_leaf: 5, feature_fraction: 0.25,
       lambda_l2: 1, extra_trees: true, categories: statistics, only: {max_rows: 5000}}

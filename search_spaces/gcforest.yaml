# docs/guides/search-spaces.md describes this format, and docs/reference/rivals.md each parameter.
default:
  space:
    trees: {low: 15, high: 120, log: true}
    min_split: {low: 2, high: 300, log: true}
    feature_power: {low: 0.3, high: 0.9}
    scaling: [robust, quantile]
  first:
    - {trees: 20, min_split: 2}
    - {trees: 30, min_split: 60, scaling: quantile}

# Zhou and Feng (2017), section 4.1. DANet's paper ran these defaults, and searched nothing.
paper:
  space:
    levels: 6
    forests: 8
    trees: 500
    folds: 3
    min_split: 2
    feature_power: 0.5
    scaling: standard
    megabytes: 512

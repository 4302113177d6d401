# The estimator that --teacher names has its own settings, so it is fitted once and not searched.
default:
  first:
    - {}

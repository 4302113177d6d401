default:
  space:
    quality: {low: 0.0, high: 1.0}
  first:
    - {quality: 0.6}

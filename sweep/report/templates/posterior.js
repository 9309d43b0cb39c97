// Intervals from the posterior, as in sweep/model/posterior.py. A test holds the two to the same numbers.
function computeTermFeatures(term, value) {
  if (term.values) return term.values.map((level, index) => (level === value) - term.fractions[index]);
  return term.table[0].map((_, feature) => extrapolate(value, term.knots, knot => term.table[knot][feature]));
}

function computeFeatures({ terms, pairs }, values) {
  const features = [1, ...terms.flatMap((term, variable) => computeTermFeatures(term, values[variable]))];
  return [...features, ...pairs.map(([left, right]) => features[left] * features[right])];
}

// The lower and upper bound of the risk of `values`.
function computePosteriorBounds(values) {
  const { sampler, basis, flagged_variables, mean, covariance, residual_variance } = model.posterior;
  const flags = flagged_variables.map(variable => +Number.isNaN(values[variable]));
  const features = drawValues(sampler, values).map(draw => computeFeatures(basis, [...draw, ...flags]));
  const variances = features.slice(0, model.variance_draw_count).map(row =>
    dot(row, row.map((_, index) => dot(row, covariance.subarray(index * row.length, (index + 1) * row.length)))));
  const variance = Math.max(sum(variances) / variances.length, 0) + residual_variance;

  const logOdds = features.map(row => dot(row, mean)).sort((left, right) => left - right);
  const center = sum(logOdds) / logOdds.length;
  return [-1, 1].map(sign => {
    const distance = interpolate((1 + sign * model.level) / 2 * logOdds.length - 0.5, range(logOdds.length), logOdds) - center;
    return sigmoid(center + sign * Math.sqrt(distance ** 2 + model.critical_value ** 2 * variance));
  });
}

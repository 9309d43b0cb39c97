// Draws of missing values, as in sweep/preprocessing/conditional.py. A test holds the two to the same numbers.
const countScores = ({ values }) => values ? Math.min(Math.max(values.length - 1, 0), model.max_level_scores) : 1;
const isMissing = (marginal, value) => marginal.is_categorical ? !marginal.values.includes(value) : Number.isNaN(value);

function toScores(marginal, value) {
  const count = countScores(marginal);
  if (isMissing(marginal, value)) return range(count).map(() => NaN);
  if (!marginal.values) return [interpolate(value, marginal.knots, marginal.scores)];
  return range(count).map(score => +(Math.min(marginal.values.indexOf(value), count) === score + 1));
}

function fromScores(marginal, scores, uniform) {
  if (!marginal.values) return interpolate(scores[0], model.score_grid, marginal.quantiles);
  let index = scores.indexOf(1) + 1;
  if (index === scores.length) {
    let remainder = uniform * sum(marginal.fractions.slice(index));
    while (index < marginal.values.length - 1 && (remainder -= marginal.fractions[index]) > 0) index++;
  }
  return marginal.values[index] ?? NaN;
}

// The upper triangular factor U of the precision at `indices`, such that the precision is U Uᵀ.
function factorizePrecision(block, indices) {
  const size = indices.length, factor = indices.map(() => new Float64Array(size));
  for (let column = size - 1; column >= 0; column--) {
    for (let row = column; row >= 0; row--) {
      let value = block.precision[indices[row] * block.mean.length + indices[column]];
      for (let later = column + 1; later < size; later++) value -= factor[row][later] * factor[column][later];
      factor[row][column] = row === column ? Math.sqrt(value) : value / factor[column][column];
    }
  }
  return factor;
}

function computeConditionalMeans(block, scores, indices, factor) {
  const solution = indices.map(index => sum(scores.map((score, known) =>
    Number.isNaN(score) ? 0 : (score - block.mean[known]) * block.precision[known * scores.length + index])));
  for (let row = indices.length - 1; row >= 0; row--) {
    for (let later = row + 1; later < indices.length; later++) solution[row] -= factor[row][later] * solution[later];
    solution[row] /= factor[row][row];
  }
  for (let row = 0; row < indices.length; row++) {
    for (let earlier = 0; earlier < row; earlier++) solution[row] -= factor[earlier][row] * solution[earlier];
    solution[row] /= factor[row][row];
  }
  return indices.map((index, step) => block.mean[index] - solution[step]);
}

// One completed copy of the block's `values` for each draw.
function drawBlock(block, blockIndex, strata, values) {
  const [uniforms, normals] = model.deviates;
  const dimensionCount = strata.length / uniforms.length;
  const getStratum = (dimension, draw) => strata[((dimension + blockIndex) % dimensionCount) * uniforms.length + draw];
  const scores = block.marginals.flatMap((marginal, variable) => toScores(marginal, values[variable]));
  const variables = block.marginals.flatMap((marginal, variable) => range(countScores(marginal)).map(() => variable));
  const indices = range(scores.length).filter(index => Number.isNaN(scores[index]));
  const factor = factorizePrecision(block, indices), expected = computeConditionalMeans(block, scores, indices, factor);

  return range(uniforms.length).map(draw => {
    const drawnScores = values.map(() => []), steps = [];
    let levelUniform;
    indices.forEach((index, step) => {
      // The levels of a variable are drawn together: each gets its probability given the other variables alone,
      // and an adjacent subinterval of one uniform deviate.
      const variable = variables[index], stratum = getStratum(step, draw), diagonal = factor[step][step];
      const residuals = steps.map(earlier => earlier.variable === variable ? earlier.shift : earlier.residual);
      const shift = -sum(residuals.map((residual, earlier) => factor[earlier][step] * residual)) / diagonal;
      const mean = expected[step] + shift;
      if (!drawnScores[variable].length) levelUniform = uniforms[stratum];
      const isSet = levelUniform >= 0 && levelUniform < mean;
      levelUniform -= Math.max(mean, 0);
      const score = block.marginals[variable].values ? +isSet : mean + normals[stratum] / diagonal;
      drawnScores[variable].push(score);
      steps.push({ variable, shift, residual: score - expected[step] });
    });
    const uniform = uniforms[getStratum(dimensionCount - 1, draw)];
    return block.marginals.map((marginal, variable) =>
      isMissing(marginal, values[variable]) ? fromScores(marginal, drawnScores[variable], uniform) : values[variable]);
  });
}

// Completed copies of `values`. A complete row, or any row of a model without a sampler, is its own only draw.
function drawValues(sampler, values) {
  const blocks = sampler?.blocks ?? [];
  const marginals = blocks.flatMap(block => block.marginals);
  if (!marginals.some((marginal, variable) => isMissing(marginal, values[variable]))) return [values];
  let start = 0;
  const byBlock = blocks.map((block, index) => drawBlock(block, index, sampler.strata, values.slice(start, start += block.marginals.length)));
  return byBlock[0].map((_, draw) => byBlock.flatMap(draws => draws[draw]));
}

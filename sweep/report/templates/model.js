// The risk and its interval, as in sweep/model. A test holds the two to the same numbers.
"use strict";
const ARRAY_TYPES = { "<f4": Float32Array, "<f8": Float64Array, "<i2": Int16Array };
const decodeArray = ({ dtype, base64 }) =>
  new ARRAY_TYPES[dtype](Uint8Array.from(atob(base64), character => character.charCodeAt(0)).buffer);
const model = JSON.parse(document.getElementById("model").textContent, (_, value) => value?.base64 === undefined ? value : decodeArray(value));

const sigmoid = logOdds => 1 / (1 + Math.exp(-logOdds));
const range = count => Array.from({ length: count }, (_, index) => index);
const sum = numbers => numbers.reduce((total, number) => total + number, 0);
const dot = (left, right) => left.reduce((total, value, index) => total + value * right[index], 0);

// Piecewise linear in `value`, and extrapolated linearly beyond the end knots.
function extrapolate(value, knots, getHeight) {
  let segment = 0;
  while (segment < knots.length - 2 && value > knots[segment + 1]) segment++;
  const fraction = (value - knots[segment]) / (knots[segment + 1] - knots[segment]);
  return getHeight(segment) + fraction * (getHeight(segment + 1) - getHeight(segment));
}

// Piecewise linear in `value`, and constant beyond the end knots.
function interpolate(value, knots, heights) {
  const clipped = Math.min(Math.max(value, knots[0]), knots.at(-1));
  return knots.length > 1 ? extrapolate(clipped, knots, index => heights[index]) : heights[0];
}

function encodeVariable(encoder, value) {
  if (encoder.sets) return encoder.sets.map(levels => +levels.includes(encoder.seen.includes(value) ? value : encoder.fill));
  const { knots, heights, soft_limit: softLimit } = encoder;
  let scaled = encoder.straight_ends ? extrapolate(value, knots, index => heights[index]) : interpolate(value, knots, heights);
  if (softLimit !== null) scaled /= Math.hypot(1, scaled / softLimit);
  return encoder.hinges ? encoder.hinges.map(([knot, factor]) => Math.max(factor * (scaled - knot), 0)) : [scaled];
}

// The inputs of `draw`, a completed copy of `values`. A variable with a missing-value indicator stays missing.
function encodeDraw(values, draw) {
  const { coders: encoders, flagged, centre: offsets, gain: scales, regression } = model.encoding;
  const applyLogarithm = (value, variable) =>
    encoders[variable].floor == null ? value : Math.log(Math.max(value, encoders[variable].floor));
  const deviations = values.map((value, variable) => applyLogarithm(value, variable) - encoders[variable].fill || 0);
  const rawInputs = encoders.flatMap((encoder, variable) => {
    const isImputed = Number.isNaN(flagged[variable] ? values[variable] : draw[variable]);
    const shift = isImputed && regression ? dot(deviations, regression.map(slopes => slopes[variable])) : 0;
    const inputs = encodeVariable(encoder, isImputed ? encoder.fill + shift : applyLogarithm(draw[variable], variable));
    return flagged[variable] ? [...inputs, +isImputed] : inputs;
  });
  return rawInputs.map((input, index) => (input - offsets[index]) * scales[index]);
}

// The recalibrated risk of the ensemble at index `ensemble` of `weights`.
function predictEnsembleRisk(weights, ensemble, inputs) {
  const activate = model.activation === "tanh" ? Math.tanh : sigmoid, [intercept, slope] = model.calibration;
  let meanRisk = 0, offset = ensemble * model.weights.length;
  for (let member = 0; member < model.members; member++) {
    let outputs = inputs;
    model.widths.slice(1).forEach((width, depth) => {
      const preactivations = new Array(width).fill(0);
      for (const value of [...(depth ? outputs.map(activate) : outputs), 1]) {
        for (let unit = 0; unit < width; unit++) preactivations[unit] += value * weights[offset++];
      }
      outputs = preactivations;
    });
    meanRisk += sigmoid(outputs[0]) / model.members;
  }
  meanRisk = Math.min(Math.max(meanRisk, 1e-12), 1 - 1e-12);
  const skip = model.skip_weights ? dot(inputs, model.skip_weights) : 0;
  return sigmoid(intercept + slope * Math.log(meanRisk / (1 - meanRisk)) + skip);
}

// The replicates take the draws of the missing values in turn.
function computePercentileBounds(inputsByDraw) {
  const replicates = range(model.replicates.length / model.weights.length);
  const risks = replicates.map(index => predictEnsembleRisk(model.replicates, index, inputsByDraw[index % inputsByDraw.length]));
  risks.sort((left, right) => left - right);
  return [-1, 1].map(sign => interpolate((1 + sign * model.level) / 2 * (risks.length - 1), replicates, risks));
}

// `values` has one number or level index for each variable, and NaN where it is unknown.
function predict(values) {
  const inputsByDraw = drawValues(model.sampler, values).map(draw => encodeDraw(values, draw));
  const risk = sum(inputsByDraw.map(inputs => predictEnsembleRisk(model.weights, 0, inputs))) / inputsByDraw.length;
  if (!model.posterior && !model.replicates) return { risk };
  const [low, high] = model.posterior ? computePosteriorBounds(values) : computePercentileBounds(inputsByDraw);
  return { risk, low: Math.min(risk, low), high: Math.max(risk, high) };
}

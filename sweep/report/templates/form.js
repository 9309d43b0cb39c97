// Reads and checks the form by the rules of `sweep predict`, and shows the result of model.js.
const form = document.getElementById("patient");
const resultPanel = document.getElementById("result");
const formFields = [...form.querySelectorAll("input, select")];

function setText(id, text) {
  document.getElementById(id).textContent = text;
}

function formatPercent(risk) {
  if (risk < 0.0005) return "under 0.1%";
  return risk > 0.9995 ? "over 99.9%" : `${(100 * risk).toFixed(1)}%`;
}

// Returns { value, state, problem }. `state` is "known", "unknown", "warning" (out of range) or "invalid".
function readField(field) {
  const text = field.value.trim().replace("\u2212", "-");
  if (!text) return { value: NaN, state: "unknown" };
  if (field.tagName === "SELECT") return { value: Number(text), state: "known" };

  const reject = problem => ({ value: NaN, state: "invalid", problem });
  if (/^[+-]?[1-9]\d{0,2},\d{3}$/.test(text)) return reject(`Write ${text.replace(",", ".")} or ${text.replace(",", "")}`);
  if (!/^[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?$/i.test(text)) return reject("Not a number");
  const value = Number(text.replace(",", "."));
  const { minimum, maximum, validMinimum, validMaximum } = field.dataset;
  if (value < Number(validMinimum) || value > Number(validMaximum)) {
    return reject(`Expected ${Number(validMinimum)} to ${Number(validMaximum)}`);
  }
  if (value < Number(minimum) || value > Number(maximum)) return { value, state: "warning", problem: "Outside the training range" };
  return { value, state: "known" };
}

function markField(field, { state, problem = "" }) {
  if (field.tagName === "SELECT") return;
  field.dataset.state = state;
  field.setAttribute("aria-invalid", state === "invalid");
  setText(`${field.id}-problem`, problem);
}

function showResult({ state, headline, warning = "", notes = "", prediction = {} }) {
  resultPanel.dataset.state = state;
  for (const name of ["risk", "low", "high"]) resultPanel.dataset[name] = prediction[name] ?? "";
  setText("risk", headline);
  setText("warning", warning);
  setText("limits", prediction.low === undefined ? "" : formatInterval(prediction));
  setText("notes", notes);
}

function formatInterval({ low, high }) {
  const level = Number((100 * model.level).toPrecision(6));
  const bounds = `${formatPercent(low)} to ${formatPercent(high)}`;
  if (model.posterior) return `${level}% confidence interval: ${bounds}.`;
  return `${level}% resampling variability: ${bounds}. The true risk is less certain than that.`;
}

function updateResult() {
  const entries = formFields.map(readField);
  formFields.forEach((field, index) => markField(field, entries[index]));
  const listLabels = state => formFields.filter((_, index) => entries[index].state === state).map(field => field.dataset.label);
  const [invalid, outOfRange, unknown] = ["invalid", "warning", "unknown"].map(listLabels);
  const notes = unknown.length ? `Unknown: ${unknown.join(", ")}.` : "";

  // Cleared first, so that an exception below cannot leave the previous risk on display.
  showResult({ state: "empty", headline: "Enter a patient" });
  if (invalid.length) {
    const warning = `Invalid: ${invalid.join(", ")}. Check the value and its unit.`;
    showResult({ state: "invalid", headline: "No risk", warning, notes });
  } else if (2 * unknown.length <= entries.length) {
    const prediction = predict(entries.map(entry => entry.value));
    const warning = outOfRange.length ? `Warning: outside the training range, so the risk may be wrong: ${outOfRange.join(", ")}.` : "";
    const headline = `Risk: ${formatPercent(prediction.risk)}`;
    showResult({ state: warning ? "warning" : "valid", headline, warning, notes, prediction });
  } else if (unknown.length < entries.length) {
    const requirement = `Enter at least ${Math.ceil(entries.length / 2)} of the ${entries.length} values.`;
    showResult({ state: "empty", headline: "No risk yet", notes: `${requirement} ${notes}` });
  }
}

form.addEventListener("input", updateResult);
form.addEventListener("submit", event => event.preventDefault());
form.addEventListener("reset", () => {
  for (const field of formFields) field.value = ""; // the event fires before the browser clears them
  updateResult();
  formFields[0].focus();
});
form.addEventListener("focusin", event => {
  if (event.target.getBoundingClientRect().top < resultPanel.getBoundingClientRect().bottom) {
    event.target.scrollIntoView({ block: "nearest" });
  }
});
window.addEventListener("pageshow", updateResult); // the browser may have restored the fields
updateResult();

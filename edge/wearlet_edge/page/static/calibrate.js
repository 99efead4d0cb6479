// The Calibrate section. The gateway owns all that it shows, and each button names its target.

import { action, tell } from "./actions.js";
import { call } from "./api.js";
import { $, element, notify, setText } from "./dom.js";
import { formatDateAndTime, formatDuration, formatName } from "./format.js";
import { verdictSentences } from "./verdict.js";

const SHOWN_CHANGES = 8;
// A class is marked by the first of these states that one of its takes has.
const TAKE_STATES = { doubted: "! not learnt", waiting: "● recorded", learnt: "✓ learnt" };
const CHANGE_KINDS = { other: "correction", adaptation: "learning without labels" };

let wearer;

function record(labels) {
  // The list is drawn again behind the prompt, so the browser cannot give the focus back itself.
  const key = document.activeElement?.dataset.key;
  $("#recording").onclose = () => focusOn(key);
  return call("POST", "api/takes", { labels });
}

function instructions() {
  if (!wearer.can_calibrate) {
    return "This model is calibrated from a labelled recording, with the wearlet command.";
  }
  const how =
    `After a countdown, keep doing it for ${wearer.take_s.toFixed(0)} seconds, from the rising ` +
    "tone to the falling one. Then tap Calibrate.";
  if (wearer.output === "value") return how;
  if (wearer.model_classes.length === 0) return `Add a name for each movement, and record it. ${how}`;
  return `${how} A few classes are enough; all of them are better.`;
}

/** Return a button whose `key` lets it keep the keyboard's focus when the list is drawn again. */
function button(text, description, key, handler) {
  const node = element("button", { ariaLabel: description, onclick: action(handler) }, text);
  node.dataset.key = key;
  return node;
}

function takeRow(take) {
  const when = formatDateAndTime(take.time_s);
  const text = `${when}, ${formatDuration(take.seconds)}, ${TAKE_STATES[take.state].slice(2)}`;
  const remove = async () => {
    if (take.state === "learnt" && !confirm("Delete this take? This cannot be undone.")) return;
    await call("DELETE", "api/takes", { take: take.id });
  };
  const description = `Remove the take of ${formatName(take.label)} from ${when}`;
  return element("li", {}, element("span", {}, text), button("Remove", description, take.id, remove));
}

function removeClassButton(label, takeCount) {
  const name = formatName(label);
  return button("Remove class", `Remove the class ${name}`, `remove ${label}`, async () => {
    if (takeCount > 0 && !confirm(`Delete ${name} and its takes? This cannot be undone.`)) return;
    await call("DELETE", "api/classes", { label });
  });
}

function classRow(label, isOpen) {
  const name = formatName(label);
  const takes = wearer.takes.filter((take) => take.label === label);
  const state = Object.keys(TAKE_STATES).find((own) => takes.some((take) => take.state === own));
  const verb = takes.length > 0 ? "Redo" : "Record";
  const recordButton = button(verb, `${verb} ${name}`, `record ${label}`, () => record([label]));

  const contents = [element("ul", {}, ...takes.map(takeRow))];
  const isOwnClass = !wearer.model_classes.includes(label);
  if (isOwnClass) contents.push(removeClassButton(label, takes.length));
  if (!state && !isOwnClass) return element("li", {}, element("span", {}, name), recordButton);
  const mark = element("span", { className: `mark ${state}` }, TAKE_STATES[state] ?? "new");
  const summary = element("summary", {}, name, " ", mark);
  summary.dataset.key = `open ${label}`;
  const details = element("details", { open: isOpen }, summary, ...contents);
  details.dataset.label = label;
  return element("li", {}, details, recordButton);
}

function focusOn(key) {
  const keyed = [...document.querySelectorAll("#classes [data-key]")];
  keyed.find((node) => node.dataset.key === key)?.focus({ preventScroll: true });
}

function showClasses() {
  const focusedKey = document.activeElement?.dataset.key;
  const open = [...document.querySelectorAll("#classes details[open]")].map((d) => d.dataset.label);
  const rows = wearer.listed_classes.map((label) => classRow(label, open.includes(label)));
  $("#classes").replaceChildren(...rows);
  focusOn(focusedKey);
}

function describeChange(change) {
  const unnamed = change.kind === "other" ? "none of these" : "signal";
  const names = new Set(change.takes.map(([label]) => formatName(label) || unnamed));
  return `${CHANGE_KINDS[change.kind] ?? change.kind}: ${[...names].join(", ")}`;
}

function showChanges() {
  const latestFirst = wearer.changes.slice(-SHOWN_CHANGES).reverse();
  const rows = latestFirst.map((change) =>
    element("li", {}, `${formatDateAndTime(change.time_s)}, ${describeChange(change)}`),
  );
  if (rows.length === 0) {
    rows.push(element("li", { className: "quiet" }, "None: the model is as it came."));
  }
  $("#changes").replaceChildren(...rows);
  $("#undo").disabled = wearer.changes.length === 0;
}

function showVerdict(verdict) {
  $("#result").hidden = !verdict;
  if (!verdict) return;
  const sentences = verdictSentences(verdict, wearer.output === "value");
  $("#verdict").replaceChildren(...sentences.map((sentence) => element("p", {}, sentence)));
  $("#insist").hidden = verdict.doubted_takes.length === 0;
}

function unlearntTakes() {
  return wearer.takes.filter((take) => take.state !== "learnt");
}

/** Show the wearer's classes, takes, verdict and changes, as `api/wearer` gives them. */
export function showWearer(newWearer) {
  wearer = newWearer;
  setText("#how", instructions());
  notify("#take-problem", wearer.take_problem && `Recording stopped: ${wearer.take_problem}.`);

  const estimatesValue = wearer.output === "value";
  const input = $("#add input");
  input.placeholder = estimatesValue ? "The true value" : "A new class";
  input.type = estimatesValue ? "number" : "text";
  input.step = "any";
  $("#recorder").hidden = !wearer.can_calibrate;
  $("#all").disabled = wearer.listed_classes.length === 0;
  $("#learn").disabled = unlearntTakes().length === 0;

  showClasses();
  showVerdict(wearer.verdict);
  showChanges();
}

async function learn(takes, insist) {
  await call("POST", "api/calibrate", { takes, insist });
  showWearer(await call("GET", "api/wearer"));
  $("#result").focus();
}

/** Record the classes that have no good take or, if all have one, all of them again. */
function recordAll() {
  const isDone = (label) => wearer.takes.some((t) => t.label === label && t.state !== "doubted");
  const missing = wearer.listed_classes.filter((label) => !isDone(label));
  return record(missing.length > 0 ? missing : wearer.listed_classes);
}

async function addClass() {
  const listed = wearer.listed_classes;
  const { label } = await call("POST", "api/classes", { label: $("#add input").value });
  $("#add").reset();
  if (listed.includes(label)) tell(`There is a class ${formatName(label)} already.`);
  showWearer(await call("GET", "api/wearer"));
  focusOn(`record ${label}`);
}

async function undo() {
  const latest = wearer.changes.at(-1);
  await call("POST", "api/undo", { change: latest.id });
  tell(`Undone, ${describeChange(latest)}.`);
}

$("#learn").onclick = action(() => learn(unlearntTakes().map((take) => take.id), false));
$("#insist").onclick = action(() => learn(wearer.verdict.doubted_takes, true));
$("#all").onclick = action(recordAll);
$("#add").onsubmit = action(addClass);
$("#undo").onclick = action(undo);

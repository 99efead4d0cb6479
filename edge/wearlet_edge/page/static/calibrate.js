// The Calibrate section: record a take of each class, learn them, and undo.

import { call } from "./api.js";
import { $, element, notify, setText, showingErrors } from "./dom.js";
import { formatName } from "./format.js";

const SHOWN_CHANGES = 8;

let wearer;
// The label of the take that is being recorded, or null.
let recordingLabel = null;
// What "Record all in turn" has yet to record.
let queuedLabels = [];
// Classes that the wearer has typed in, which the gateway may not know yet.
const addedLabels = new Set();

function allLabels() {
  return [...new Set([...wearer.classes, ...wearer.waiting_takes, ...addedLabels])];
}

function startTake(label) {
  return call("POST", "api/takes", { label });
}

function focusButton(label) {
  const buttons = [...document.querySelectorAll("#classes button")];
  buttons.find((button) => button.dataset.label === label)?.focus();
}

function instructions() {
  if (!wearer.can_calibrate) {
    return "This model is calibrated from a labelled recording, with the wearlet command.";
  }
  return (
    `After a countdown, keep doing it for ${wearer.take_s.toFixed(0)} seconds. ` +
    "A few classes are enough; all of them are better."
  );
}

function classRow(label) {
  const isRecorded = wearer.waiting_takes.includes(label);
  const verb = isRecorded ? "Redo" : "Record";
  const button = element("button", { ariaLabel: `${verb} ${formatName(label)}` }, verb);
  button.onclick = showingErrors(() => startTake(label));
  button.dataset.label = label;
  const name = element("span", {}, formatName(label));
  const mark = element("span", { className: "quiet" }, isRecorded ? "✓ recorded" : "");
  return element("li", {}, name, mark, button);
}

function changeRow(change) {
  const unnamed = change.kind === "other" ? "none of these" : "signal";
  const names = new Set(change.takes.map(([label]) => formatName(label) || unnamed));
  const when = new Date(1000 * change.time_s).toLocaleString();
  return element("li", {}, `${when}, ${change.kind}: ${[...names].join(", ")}`);
}

function showChanges() {
  const rows = wearer.changes.slice(-SHOWN_CHANGES).reverse().map(changeRow);
  if (rows.length === 0) {
    rows.push(element("li", { className: "quiet" }, "None: the model is as it came."));
  }
  $("#changes").replaceChildren(...rows);
  $("#undo").disabled = wearer.changes.length === 0;
}

/** Show the wearer's classes, takes and changes, as `api/wearer` gives them. */
export function showWearer(newWearer) {
  wearer = newWearer;
  setText("#how", instructions());

  const estimatesValue = wearer.classes.length === 0;
  const input = $("#add input");
  input.placeholder = estimatesValue ? "The true value" : "A new class";
  input.type = estimatesValue ? "number" : "text";
  input.step = "any";
  $("#recorder").hidden = !wearer.can_calibrate || recordingLabel !== null;

  // Replacing the buttons would otherwise take the keyboard's focus away.
  const focusedLabel = document.activeElement?.dataset.label;
  $("#classes").replaceChildren(...allLabels().map(classRow));
  focusButton(focusedLabel);

  $("#learn").disabled = wearer.waiting_takes.length === 0;
  showChanges();
  if (wearer.take_problem) notify("#message", `The take was not kept: ${wearer.take_problem}.`);
}

function takePrompt(state) {
  if (state.links.some((link) => link.state !== "streaming")) return "Waiting for the sensor";
  return state.take.phase === "countdown" ? "Get ready" : "Keep going";
}

const startNextTake = showingErrors(() => startTake(queuedLabels.shift()));

/** Show how the current take is going. `state` is null when the gateway cannot be reached. */
export function showState(state) {
  const take = state?.take;
  const previousLabel = recordingLabel;
  recordingLabel = take?.label ?? null;
  $("#recording").hidden = !take;
  $("#recorder").hidden = Boolean(take) || !wearer?.can_calibrate;

  const wasRecording = previousLabel !== null;
  if (take) {
    setText("#prompt", `${takePrompt(state)}: ${formatName(take.label)}`);
    setText("#count", String(Math.ceil(take.left_s)));
    if (!wasRecording) $("#cancel").focus();
  } else if (wasRecording) {
    focusButton(previousLabel);
    if (state && queuedLabels.length > 0) startNextTake();
  }
}

async function learn({ insist }) {
  const result = await call("POST", "api/calibrate", { insist });
  const paragraphs = result.text.split("\n").map((line) => element("p", {}, formatName(line)));
  $("#verdict").replaceChildren(...paragraphs);
  const learntAll = result.adopted && result.set_aside.length === 0;
  $("#insist").hidden = insist || learntAll;
  $("#result").hidden = false;
  $("#result").focus();
}

function recordAll() {
  const unrecorded = allLabels().filter((label) => !wearer.waiting_takes.includes(label));
  queuedLabels = unrecorded.length > 0 ? unrecorded : allLabels();
  return startTake(queuedLabels.shift() ?? "");
}

function cancelTake() {
  queuedLabels = [];
  return call("DELETE", "api/takes", { label: "" });
}

function addClass() {
  const label = $("#add input").value.trim().replace(/\s+/g, " ");
  if (label) addedLabels.add(label);
  $("#add").reset();
  showWearer(wearer);
  focusButton(label);
}

async function undo() {
  const undone = await call("POST", "api/undo");
  const kind = { pending: "take", other: "correction" }[undone.kind] ?? undone.kind;
  $("#result").hidden = true;
  notify("#message", `The latest ${kind} was undone.`);
}

$("#learn").onclick = showingErrors(() => learn({ insist: false }));
$("#insist").onclick = showingErrors(() => learn({ insist: true }));
$("#all").onclick = showingErrors(recordAll);
$("#cancel").onclick = showingErrors(cancelTake);
$("#add").onsubmit = showingErrors(addClass);
$("#undo").onclick = showingErrors(undo);

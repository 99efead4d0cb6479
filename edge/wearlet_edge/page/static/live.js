// The Live section: the current decision, corrections, the sensors' state and the signal.

import { action, tell } from "./actions.js";
import { call } from "./api.js";
import { traces } from "./charts.js";
import { $, element, setText } from "./dom.js";
import { formatDecision, formatName, formatPercent } from "./format.js";

const STATUS_BADGES = { ok: "✓ Live", unsure: "? Unsure", bad_signal: "! Bad signal" };
const LINK_STATES = {
  connecting: "Connecting",
  streaming: "Connected",
  lost: "Sensor lost",
  ended: "The recording has ended",
};
const SHORTEST_TRACE_S = 5;

let wearer;
let shownDecision = null;
// The signal on show, indexed as [time][channel].
let signalRows = [];
let isDrawScheduled = false;

/** Teach what led up to the decision on show. A `label` of null says that it was no class. */
async function correct(label) {
  const result = await call("POST", "api/correct", { label, time: shownDecision.time });
  const [seconds] = Object.values(result.learnt_s);
  if (!result.adopted) return tell(`That was not learnt: ${formatName(result.reason)}.`);
  if (!seconds) return tell("That was learnt already.");
  const name = label === null ? "none of these" : formatName(label);
  tell(`Learnt: those ${seconds.toFixed(0)} s were ${name}. Undo is under Calibrate.`);
}

// One action for all the buttons, so that only one correction is on its way at a time.
const correctAsTapped = action((event) => correct(event.target.value || null));

function correctionButton(label) {
  return element("button", { value: label, onclick: correctAsTapped }, formatName(label));
}

/** Show the corrections that the wearer can make, from what `api/wearer` gives. */
export function showWearer(newWearer) {
  const classesChanged = JSON.stringify(wearer?.classes) !== JSON.stringify(newWearer.classes);
  wearer = newWearer;
  $("#correction").hidden = !wearer.can_calibrate || !wearer.is_taught;
  $("#untaught").hidden = wearer.is_taught;
  $("#true-value").hidden = wearer.output !== "value";
  $("#none-of-these").hidden = wearer.output === "value";
  // Replacing the buttons takes the keyboard's focus away, so it is done only when needed.
  if (classesChanged) $("#choices").replaceChildren(...wearer.classes.map(correctionButton));
}

/** Add samples to the traces. The gateway sends every `step`th; `fresh` ones follow a gap. */
export function addSignal({ values, step, fresh }) {
  if (!wearer) return;
  const shownSeconds = Math.max(2 * wearer.window_s, SHORTEST_TRACE_S);
  const length = Math.round((shownSeconds * wearer.rate_hz) / step);
  const rows = fresh ? values : signalRows.concat(values);
  signalRows = rows.slice(-length);
  if (isDrawScheduled || $("#live").hidden) return;
  isDrawScheduled = true;
  requestAnimationFrame(() => {
    isDrawScheduled = false;
    const names = Object.entries(wearer.channels).map(([name, unit]) => `${name} (${unit})`);
    $("#traces").replaceChildren(...traces(names, signalRows, length));
  });
}

function decisionHint(state) {
  if (state.decision.status === "bad_signal") {
    return "The signal is flat or saturated. Check that the sensor sits well.";
  }
  if (state.drifted) {
    return "Little was recognised lately. If you were doing the classes, the sensor may have moved: calibrate again.";
  }
  const faults = Object.entries(state.faulty_channels).map(
    ([channel, fault]) => `${channel} is ${fault}`,
  );
  return faults.length > 0 ? `Check the sensor: ${faults.join(", ")}.` : "";
}

/** Return the status and the hint that say why there is no current decision. */
function whyNoDecision(state) {
  if (!state) return { status: "No gateway", hint: "" };
  const downLink = state.links.find((link) => link.state !== "streaming");
  if (downLink?.state === "connecting" && wearer?.wants_phone) {
    return { status: "Waiting for the phone", hint: "" };
  }
  if (downLink) {
    const detail = downLink.state === "lost" ? downLink.detail : "";
    return { status: LINK_STATES[downLink.state], hint: state.problem || detail };
  }
  if (state.problem) return { status: "Signal missing", hint: state.problem };
  return { status: "Waiting for signal", hint: "" };
}

function formatOutput([name, output]) {
  const doubt = output.status === "unsure" ? " (unsure)" : "";
  return `${formatName(name)}: ${formatDecision(output)}${doubt}`;
}

function showConfidence(decision) {
  const confidence = decision?.confidence ?? 0;
  $("#confidence").hidden = !decision || decision.status === "bad_signal" || !wearer?.is_taught;
  $("#confidence meter").value = confidence;
  setText("#confidence span", `${formatPercent(confidence)} confidence`);
}

function definition(term, description) {
  return [element("dt", {}, term), element("dd", {}, description)];
}

function linkDefinitions(link) {
  const battery = link.battery_percent === null ? "not reported" : `${link.battery_percent}%`;
  const sentSamples = link.samples + link.lost_samples;
  const lossPercent = sentSamples > 0 ? (100 * link.lost_samples) / sentSamples : 0;
  return [
    ...definition(link.name || "Link", LINK_STATES[link.state]),
    ...definition("Battery", battery),
    ...definition("Packet loss", `${lossPercent.toFixed(1)}%`),
  ];
}

/** Show the decision and the sensors. `state` is null when the gateway cannot be reached. */
export function showState(state) {
  const decision = state?.current ? state.decision : null;
  shownDecision = decision;
  if (decision) {
    setText("#status", STATUS_BADGES[decision.status]);
    setText("#label", wearer?.is_taught === false ? "Nothing is taught yet" : formatDecision(decision));
    setText("#hint", decisionHint(state));
  } else {
    const { status, hint } = whyNoDecision(state);
    setText("#status", `✕ ${status}`);
    setText("#label", "No current decision");
    setText("#hint", hint);
  }
  $("#decision").dataset.state = decision?.status ?? "stale";
  $("#traces").classList.toggle("stale", !decision);

  const furtherOutputs = Object.entries(decision?.outputs ?? {});
  setText("#others", furtherOutputs.map(formatOutput).join(", "));
  showConfidence(decision);
  for (const button of document.querySelectorAll("#correction button")) button.disabled = !decision;
  const links = state?.links ?? [];
  $("#links").replaceChildren(...links.flatMap(linkDefinitions));
}

$("#none-of-these").onclick = correctAsTapped;
$("#true-value").onsubmit = action(() => correct($("#true-value input").value));

// The Live section: the current decision, corrections, the sensors' state and the signal.

import { call } from "./api.js";
import { traces } from "./charts.js";
import { $, element, notify, setText, showingErrors } from "./dom.js";
import { formatDecision, formatName, formatPercent } from "./format.js";

const STATUS_BADGES = { ok: "✓ Live", unsure: "? Unsure", bad_signal: "! Bad signal" };
const LINK_STATES = {
  connecting: "Connecting",
  streaming: "Connected",
  lost: "Sensor lost",
  ended: "The recording has ended",
};
// A correction covers up to the usual length, but always enough windows to learn from.
const USUAL_CORRECTION_S = 10;
const SHORTEST_CORRECTION_WINDOWS = 1.5;
const LONGEST_CORRECTION_S = 60;
const RECENT_S = 50;
const SHORTEST_TRACE_S = 5;

/** The decisions of the last `RECENT_S` seconds, oldest first. */
export const recentDecisions = [];

let wearer;
// The signal on show, indexed as [time][channel].
let signalRows = [];
let isDrawScheduled = false;

/** Return for how many seconds the latest decision's label has not changed. */
function secondsUnchanged() {
  const latest = recentDecisions.at(-1);
  if (!latest) return 0;
  const lastDifferent = recentDecisions.findLast((decision) => decision.label !== latest.label);
  const since = lastDifferent ?? recentDecisions[0];
  return latest.time - since.time;
}

/** Teach what the last seconds were. A `label` of null says that they were none of the classes. */
async function correct(label) {
  // Reach back only as far as this decision has stood: before that, the wearer did something else.
  let seconds = Math.min(secondsUnchanged(), USUAL_CORRECTION_S);
  seconds = Math.max(seconds, SHORTEST_CORRECTION_WINDOWS * wearer.window_s);
  seconds = Math.min(seconds, LONGEST_CORRECTION_S);
  const result = await call("POST", "api/correct", { label, seconds });
  if (result.adopted) {
    const learnt = `the last ${seconds.toFixed(0)} s were ${label === null ? "none of these" : formatName(label)}`;
    notify("#message", `Learnt: ${learnt}. Undo is under Calibrate.`);
  } else {
    notify("#message", result.text);
  }
}

function correctionButton(label) {
  return element("button", { onclick: showingErrors(() => correct(label)) }, formatName(label));
}

/** Show the corrections that the wearer can make, from what `api/wearer` gives. */
export function showWearer(newWearer) {
  const classesChanged = JSON.stringify(wearer?.classes) !== JSON.stringify(newWearer.classes);
  wearer = newWearer;
  $("#correction").hidden = !wearer.can_calibrate;
  $("#true-value").hidden = wearer.classes.length > 0;
  $("#none-of-these").hidden = wearer.classes.length === 0;
  // Replacing the buttons takes the keyboard's focus away, so it is done only when needed.
  if (classesChanged) $("#choices").replaceChildren(...wearer.classes.map(correctionButton));
}

/** Remember a decision, and drop those that are old or from before the clock jumped back. */
export function addDecision(decision) {
  recentDecisions.push(decision);
  const isRecent = ({ time }) => time >= decision.time - RECENT_S && time <= decision.time;
  while (!isRecent(recentDecisions[0])) recentDecisions.shift();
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
    ([channel, fault]) => `${channel} has been ${fault}`,
  );
  return faults.length > 0 ? `Check the sensor: ${faults.join(", ")}.` : "";
}

/** Return the status and the hint that say why there is no current decision. */
function whyNoDecision(state) {
  if (!state) return { status: "No gateway", hint: "" };
  const downLink = state.links.find((link) => link.state !== "streaming");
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
  $("#confidence").hidden = !decision || decision.status === "bad_signal";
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
  if (decision) {
    setText("#status", STATUS_BADGES[decision.status]);
    setText("#label", formatDecision(decision));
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

$("#none-of-these").onclick = showingErrors(() => correct(null));
$("#true-value").onsubmit = showingErrors(() => correct($("#true-value input").value));

// The Why section: which moments and channels a decision rests on.

import { action } from "./actions.js";
import { call } from "./api.js";
import { axis, bar, trace, traces } from "./charts.js";
import { $, element, setText } from "./dom.js";
import { formatDecision, formatName, formatPercent, formatTime } from "./format.js";

// Keeps a divisor above zero.
const TINY = 1e-9;
const EXPLANATION_PARTS = ["#moments", "#channels", "#nearest", "#example"];

function decisionOption(decision) {
  const doubt = decision.status === "unsure" ? " (unsure)" : "";
  const text = `${formatTime(decision.time)}  ${formatDecision(decision)}${doubt}`;
  return element("option", { value: decision.time }, text);
}

/** The gateway keeps the signal of the decisions that it lists. */
async function listDecisions() {
  const earlier = await call("GET", "api/decisions");
  const latest = element("option", { value: "" }, "The latest decision");
  $("#which").replaceChildren(latest, ...earlier.map(decisionOption));
}

/** The scale reaches from zero, so moments that all count alike are drawn level, and unshaded. */
function showMoments({ strength, signal, rate_hz }, channelNames) {
  const mean = strength.reduce((sum, value) => sum + value) / strength.length;
  const highest = Math.max(...strength);
  const scale = Math.max(highest - mean, Math.abs(mean) / 2, TINY);
  const shades = strength.map((value) => Math.max(value - mean, 0) / scale);
  const seconds = signal.length / rate_hz;
  const times = [`${seconds.toFixed(1)} s before`, `${(seconds / 2).toFixed(1)} s`, "the decision"];
  $("#moments").replaceChildren(
    trace("how much it counted", strength, strength.length, shades, [0, 2 * mean]),
    ...traces(channelNames, signal, signal.length, shades),
    axis(times),
  );
}

/** Show each channel by how much the decision loses without it. */
function showChannels(lossByChannel) {
  const channels = Object.entries(lossByChannel).map(([name, loss]) => ({
    name,
    loss: Math.max(loss, 0),
  }));
  channels.sort((a, b) => b.loss - a.loss);
  const largest = channels[0]?.loss || 1;
  const total = channels.reduce((sum, channel) => sum + channel.loss, TINY);
  const cells = channels.flatMap(({ name, loss }) => [
    element("span", {}, name),
    bar(loss / largest),
    element("span", {}, formatPercent(loss / total)),
  ]);
  $("#channels").replaceChildren(...cells);
}

function showNearest(nearest, channelNames) {
  if (!nearest) {
    setText("#nearest", "You have not calibrated yet.");
    $("#example").replaceChildren();
    return;
  }
  const offset = nearest.offset_s.toFixed(1);
  setText("#nearest", `Your take of ${formatName(nearest.label)}, ${offset} s in.`);
  $("#example").replaceChildren(...traces(channelNames, nearest.signal));
}

function showDecision(decision) {
  const [answer, time] = [formatDecision(decision), formatTime(decision.time)];
  const confidence = `${formatPercent(decision.confidence)} confidence`;
  if (decision.status === "unsure") {
    setText("#explained", `Unsure at ${time}. Why was ${answer} the best guess?`);
    setText("#sureness", `It was too weak or too unfamiliar to count, with ${confidence}.`);
  } else {
    setText("#explained", `Why ${answer}, at ${time}?`);
    setText("#sureness", `It was decided with ${confidence}.`);
  }
}

function showNoExplanation(reason) {
  setText("#explained", "Why that decision?");
  setText("#sureness", reason);
  for (const selector of EXPLANATION_PARTS) $(selector).replaceChildren();
}

async function explain(time) {
  try {
    const explanation = await call("GET", time ? `api/explain?time=${time}` : "api/explain");
    const channelNames = Object.keys(explanation.channels);
    showDecision(explanation.decision);
    showMoments(explanation, channelNames);
    showChannels(explanation.channels);
    showNearest(explanation.nearest, channelNames);
  } catch (error) {
    showNoExplanation(error.status ? `Nothing can be shown: ${error.message}.` : error.message);
  }
}

function shareCell(share) {
  const cell = element("td", {}, formatPercent(share));
  cell.style.background = `rgb(230 159 0 / ${0.8 * share})`;
  return cell;
}

/** Show a table of each channel's share in each class, from {class: {channel: share}}. */
function showImportance(importance) {
  const firstShares = Object.values(importance)[0] ?? {};
  const headings = Object.keys(firstShares).map((name) => element("th", { scope: "col" }, name));
  const rows = [element("tr", {}, element("td"), ...headings)];
  for (const [label, shares] of Object.entries(importance)) {
    const heading = element("th", { scope: "row" }, formatName(label));
    rows.push(element("tr", {}, heading, ...Object.values(shares).map(shareCell)));
  }
  $("#importance").replaceChildren(...rows);
}

/** Fetch and show the latest decision's explanation, and the channels by class. */
export const load = action(async () => {
  await explain("");
  await listDecisions();
  showImportance(await call("GET", "api/importance"));
});

$("#explain").onclick = action(async () => {
  const time = $("#which").value;
  await explain(time);
  if (!time) await listDecisions();
});

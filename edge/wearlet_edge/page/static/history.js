// The History section: one day's timeline and sets, and the wearer's stored data.

import { action } from "./actions.js";
import { call, download } from "./api.js";
import { axis, drawing, svgElement } from "./charts.js";
import { $, element } from "./dom.js";
import { formatDuration, formatMinute, formatName, formatTime } from "./format.js";
import { showDays, showSets } from "./sets.js";

const HOUR_S = 3600;
// A night is shown from this hour of the evening before.
const NIGHT_FROM_HOUR = 18;
const SLEEP_STAGES = ["wake", "rem", "nrem"];
const REFRESH_MS = 3000;
// A long day takes the gateway a while, and it should spend little of its time on that.
const REST_PER_WORK = 10;
const LANE_WIDTH = 1000;
// Over a shorter time than this, the axis shows seconds too.
const LONG_AXIS_S = 600;
const ZONE = encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone);

let refreshTimer;
let isOvernight = false;
// Only the answer to the latest request is shown.
let requestCount = 0;

/** Return the local date as YYYY-MM-DD. A night that has begun is tomorrow's. */
function today() {
  const now = new Date();
  if (isOvernight && now.getHours() >= NIGHT_FROM_HOUR) now.setDate(now.getDate() + 1);
  const shifted = new Date(now.getTime() - 60000 * now.getTimezoneOffset());
  return shifted.toISOString().slice(0, 10);
}

/** Return the chosen day's Unix times, from midnight on; or those of the night that ends on it. */
function chosenDay() {
  const start = new Date(`${$("#day").value}T00:00`);
  if (isOvernight) start.setHours(NIGHT_FROM_HOUR - 24);
  const end = new Date(start);
  end.setDate(start.getDate() + 1);
  return { since: start.getTime() / 1000, until: end.getTime() / 1000 };
}

/** Return the query for the chosen hour, or else for the whole day. */
function chosenQuery() {
  const hour = Number($("#hour").value);
  const { since, until } = hour ? { since: hour, until: hour + HOUR_S } : chosenDay();
  return `since=${since}&until=${until}`;
}

/** Return one class's name, total and lane. With a lane each, no colours have to be told apart. */
function lane(label, { start, end, seconds, spans }) {
  const x = (time) => ((LANE_WIDTH * (time - start)) / (end - start || 1)).toFixed(1);
  // The outline has a fixed width on screen, so the shortest bout still shows.
  const boxes = spans[label].map(([from, to]) => `M${x(from)} 0H${x(to)}V1H${x(from)}z`);
  const name = element("span", {}, formatName(label));
  const total = element("span", {}, formatDuration(seconds[label]));
  const marks = drawing(LANE_WIDTH, 1, [svgElement("path", { d: boxes.join("") })]);
  return element("div", { className: "lane" }, name, total, marks);
}

function depthOf(label) {
  return SLEEP_STAGES.includes(label) ? SLEEP_STAGES.indexOf(label) : SLEEP_STAGES.length;
}

function showNote(text) {
  $("#timeline").replaceChildren(element("p", { className: "quiet" }, text));
}

function showTimeline(summary) {
  const { start, end, seconds } = summary;
  const longestFirst = Object.keys(seconds).sort((a, b) => seconds[b] - seconds[a]);
  if (longestFirst.length === 0) return showNote("Nothing was decided in this time.");
  // With wake on top and the deepest sleep below, the lanes make a hypnogram.
  if (isOvernight) longestFirst.sort((a, b) => depthOf(a) - depthOf(b));
  const format = end - start < LONG_AXIS_S ? formatTime : formatMinute;
  const times = axis([start, (start + end) / 2, end].map(format));
  $("#timeline").replaceChildren(...longestFirst.map((label) => lane(label, summary)), times);
}

/** Offer each hour of the day in which something was decided. */
function listHours(spansByLabel) {
  const spans = Object.values(spansByLabel).flat();
  const { since, until } = chosenDay();
  const options = [element("option", { value: "" }, isOvernight ? "The night before" : "The whole day")];
  for (let hour = since; hour < until; hour += HOUR_S) {
    if (!spans.some(([from, to]) => from < hour + HOUR_S && to >= hour)) continue;
    options.push(element("option", { value: hour }, `From ${formatMinute(hour)}`));
  }
  // Replacing the options would close the list under the wearer's finger.
  if (options.length !== $("#hour").length) $("#hour").replaceChildren(...options);
}

async function refresh() {
  clearTimeout(refreshTimer);
  if ($("#history").hidden || $("main").hidden) return;
  const request = ++requestCount;
  const startedMs = performance.now();
  if (!document.hidden) {
    const span = chosenQuery();
    const paths = [`history?${span}`, `bouts?${span}`, `days?last=${$("#day").value}&zone=${ZONE}`];
    const answers = paths.map((path) => call("GET", `api/${path}`).catch(() => null));
    const [summary, sets, days] = await Promise.all(answers);
    if (request !== requestCount) return;
    showSets(sets);
    showDays(days ?? []);
    if (summary) showTimeline(summary);
    else showNote("The history could not be loaded. Trying again.");
    if (summary && !$("#hour").value) listHours(summary.spans);
  }
  const restMs = REST_PER_WORK * (performance.now() - startedMs);
  refreshTimer = setTimeout(refresh, Math.max(REFRESH_MS, restMs));
}

function reload() {
  showNote("Loading.");
  showSets(null);
  showDays([]);
  refresh();
}

/** Show the whole of the chosen day, which at first is today, and keep it up to date. */
export function load() {
  $("#day").value ||= today();
  listHours({});
  reload();
}

/** Show nights in place of days, if `api/wearer` says that the model is for those. */
export function showWearer(wearer) {
  if (isOvernight === wearer.overnight) return;
  isOvernight = wearer.overnight;
  $("#day").value = today();
  $("#hour").replaceChildren();
  load();
}

function downloadCsv(kind) {
  const path = `api/history.csv?kind=${kind}&zone=${ZONE}&${chosenQuery()}`;
  return download(path, `${kind}-${$("#day").value}.csv`);
}

async function forget() {
  const question =
    "Delete your calibration and all your history from this gateway? This cannot be undone.";
  if (!confirm(question)) return;
  await call("POST", "api/forget");
  dispatchEvent(new Event("forgotten"));
}

addEventListener("mended", refresh);
$("#day").onchange = load;
$("#hour").onchange = reload;
for (const button of document.querySelectorAll("[data-csv]")) {
  button.onclick = action(() => downloadCsv(button.dataset.csv));
}
$("#export").onclick = action(() => download(`api/export?zone=${ZONE}`, "wearer.zip"));
$("#forget").onclick = action(forget);

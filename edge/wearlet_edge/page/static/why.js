import { $, action, call, clock, element, percent, setText, spoken } from "./api.js";
import { bar, trace, traces } from "./charts.js";
import { named, recent } from "./live.js";

function listDecisions() {
  const changes = recent.filter((decision, i) => decision.status !== "bad_signal" && (decision.label !== recent[i + 1]?.label || i % 16 === 0));
  const options = changes.reverse().map((decision) => element("option", { value: decision.time }, `${clock(decision.time)}  ${named(decision)}`));
  $("#which").replaceChildren(element("option", { value: "" }, "The latest decision"), ...options);
}

async function explain() {
  const time = $("#which").value;
  const { decision, signal, moments, channels, nearest } = await call("GET", `api/explain${time && `?time=${time}`}`);
  const names = Object.keys(channels), most = Math.max(...moments, 1e-9);
  setText("#explained", `Why ${named(decision)}, at ${clock(decision.time)}?`);
  const shades = moments.map((moment) => Math.max(moment / most, 0));
  $("#moments").replaceChildren(trace("how much it counted", moments, moments.length, shades), ...traces(names, signal, signal.length, shades));
  const ranked = Object.entries(channels).map(([name, loss]) => [name, Math.max(loss, 0)]).sort((a, b) => b[1] - a[1]);
  const total = ranked.reduce((sum, [, loss]) => sum + loss, 1e-9);
  $("#channels").replaceChildren(...ranked.flatMap(([name, loss]) =>
    [element("span", {}, name), bar(loss / (ranked[0][1] || 1)), element("span", {}, percent(loss / total))]));
  setText("#nearest", nearest ? `Your take of ${spoken(nearest.label)}, ${nearest.offset_s.toFixed(1)} s in.` : "You have not calibrated yet.");
  $("#example").replaceChildren(...(nearest ? traces(names, nearest.signal) : []));
  listDecisions();
}

export async function open() {
  listDecisions();
  await explain();
  const classes = Object.entries(await call("GET", "api/importance"));
  const cell = (share) => {
    const node = element("td", {}, percent(share));
    node.style.background = `rgb(230 159 0 / ${0.8 * share})`;
    return node;
  };
  $("#importance").replaceChildren(
    element("tr", {}, element("td"), ...Object.keys(classes[0]?.[1] ?? {}).map((name) => element("th", { scope: "col" }, name))),
    ...classes.map(([label, shares]) => element("tr", {}, element("th", { scope: "row" }, spoken(label)), ...Object.values(shares).map(cell))));
}

$("#explain").onclick = action(explain);

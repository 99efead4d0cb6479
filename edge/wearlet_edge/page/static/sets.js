// Sets and repetitions: the live counter, a day's sets with their mending, and the week.

import { action, tell } from "./actions.js";
import { call } from "./api.js";
import { $, element, setText } from "./dom.js";
import { formatDuration, formatMinute, formatName } from "./format.js";

// No class has this name, since labels are trimmed.
const NO_SET = " none";

let classes = [];
let mendedSet = null;
// The list is built again only when it has changed, so that no button goes from under a finger.
let shownSetsJson = "";

/** Offer the classes that `api/wearer` gives. A value and a night have no sets. */
export function showWearer(wearer) {
  classes = wearer.classes;
  const hasSets = wearer.output === "class" && !wearer.overnight;
  for (const card of document.querySelectorAll(".for-sets")) card.hidden = !hasSets;
}

function formatAmount({ start, end, repetitions, pace }) {
  const length = formatDuration(end - start);
  if (repetitions === null) return length;
  return `${repetitions} in ${length}${pace ? `, ${Math.round(pace)} a minute` : ""}`;
}

/** Show the set under way, or else the last one. `state` is null without a gateway. */
export function showState(state) {
  const current = state?.current ? state.bout : null;
  const shown = current ?? state?.last_bout;
  $("#set").classList.toggle("going", Boolean(current));
  setText("#set h2", current || !shown ? "This set" : "Last set");
  setText("#repetitions", String(shown?.repetitions ?? "–"));
  setText("#set-name", shown ? formatName(shown.label) : "None yet");
  setText("#set-amount", shown ? formatAmount(shown) : "");
}

function startMending(set) {
  mendedSet = set;
  const option = (value, text) => element("option", { value }, text);
  const names = [...new Set([...classes, set.label])];
  const options = names.map((name) => option(name, formatName(name)));
  $("#mended-label").replaceChildren(...options, option(NO_SET, "This was no set"));
  $("#mended-label").value = set.label;
  $("#mended-count").value = set.repetitions ?? "";
  setText("#mending h2", `The set at ${formatMinute(set.start)}`);
  $("#mending").showModal();
}

async function saveMended() {
  const [label, count] = [$("#mended-label").value, $("#mended-count").value];
  $("#mending").close();
  const { learnt } = await call("POST", "api/bouts", {
    id: mendedSet.id,
    label: label === NO_SET ? null : label,
    repetitions: count === "" ? null : Number(count),
  });
  dispatchEvent(new Event("mended"));
  tell(learnt?.adopted ? "Mended, and learnt for next time. Undo is under Calibrate." : "Mended.");
}

function setItem(set) {
  const [time, name] = [formatMinute(set.start), formatName(set.label)];
  const text = element(
    "span",
    {},
    element("strong", {}, name),
    element("br"),
    element("span", { className: "quiet" }, `${time}, ${formatAmount(set)}`),
  );
  const ariaLabel = `Mend ${name} at ${time}`;
  return element("li", {}, text, element("button", { ariaLabel, onclick: () => startMending(set) }, "Mend"));
}

/** List what `api/bouts` gives, newest first; or with null, nothing. */
export function showSets(answer) {
  const json = JSON.stringify(answer);
  if (json === shownSetsJson) return;
  shownSetsJson = json;
  const sets = answer?.bouts ?? [];
  $("#sets").replaceChildren(...sets.toReversed().map(setItem));
  const more = `These are the last ${sets.length} of ${answer?.count}. Choose an hour for the others.`;
  setText("#sets-note", answer?.count === 0 ? "No sets in this time." : answer?.count > sets.length ? more : "");
}

function dayCell(total) {
  if (!total) return element("td", { className: "quiet" }, "–");
  const amount = total.repetitions > 0 ? String(total.repetitions) : formatDuration(total.seconds);
  const sets = element("small", { className: "quiet" }, `${total.bouts}×`);
  return element("td", {}, amount, element("br"), sets);
}

/** Show each class's repetitions, or else its time, on the days that `api/days` gives. */
export function showDays(days) {
  const labels = [...new Set(days.flatMap((day) => Object.keys(day.classes)))].sort();
  const weekday = (day) => new Date(`${day.date}T12:00`).toLocaleDateString([], { weekday: "short" });
  const heading = element("tr", {}, ...days.map((day) => element("th", {}, weekday(day))));
  const totalOf = (day, label) => (Object.hasOwn(day.classes, label) ? day.classes[label] : null);
  // Each name has a row of its own, so that seven days fit on a small phone.
  const rows = labels.flatMap((label) => [
    element("tr", {}, element("th", { colSpan: days.length }, formatName(label))),
    element("tr", {}, ...days.map((day) => dayCell(totalOf(day, label)))),
  ]);
  $("#week").replaceChildren(heading, ...rows);
}

$("#mending form").onsubmit = action(saveMended);
$("#leave-set").onclick = () => $("#mending").close();

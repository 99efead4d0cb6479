// The page's entry point: it switches between sections, and hands them the gateway's events.

import { onReconnected, tell } from "./actions.js";
import { call, listen } from "./api.js";
import * as calibrate from "./calibrate.js";
import { $, notify, setText } from "./dom.js";
import { formatName } from "./format.js";
import * as history from "./history.js";
import * as live from "./live.js";
import * as phone from "./phone.js";
import * as prompt from "./prompt.js";
import * as sets from "./sets.js";
import * as why from "./why.js";

// Each section, with what loads its content. Events keep the first two up to date.
const SECTION_LOADERS = { live: null, calibrate: null, history: history.load, why: why.load };
const EVENT_HANDLERS = { state: showState, signal: live.addSignal };

// The gateway changes its revision whenever the wearer's model, takes or calibration change.
let shownRevision = null;

function showSection() {
  const wanted = location.hash.slice(1);
  const name = Object.hasOwn(SECTION_LOADERS, wanted) ? wanted : "live";
  for (const link of document.querySelectorAll("nav a")) {
    const isCurrent = link.hash === `#${name}`;
    $(link.hash).hidden = !isCurrent;
    link.ariaCurrent = isCurrent ? "page" : null;
  }
  scrollTo(0, 0);
  tell("");
  SECTION_LOADERS[name]?.();
}

async function loadWearer() {
  const wearer = await call("GET", "api/wearer");
  if ($("main").hidden) return;
  setText("#who", `${wearer.wearer}, ${wearer.model}`);
  notify("#model-notice", wearer.notice);
  history.showWearer(wearer);
  live.showWearer(wearer);
  calibrate.showWearer(wearer);
  phone.showWearer(wearer);
  sets.showWearer(wearer);
}

function storageWarning({ storing, lost_decisions }) {
  const lost = lost_decisions > 0 ? `${lost_decisions} decisions are missing from your history.` : "";
  if (storing) return lost && `For a time the gateway could not save. ${lost}`;
  return `The gateway cannot save, perhaps because its disk is full. ${lost || "Your latest history is not safe."}`;
}

/** Leave nothing of the wearer on the page. */
function closePage(reason) {
  prompt.close();
  phone.stop();
  $("#mending").close();
  for (const selector of ["main", "nav", "#who", "#notices"]) $(selector).hidden = true;
  if ($("#closed").hidden) notify("#closed", reason);
}

function showForgotten() {
  closePage("Your data is deleted from this gateway, and you are no longer recorded.");
}

function showState(state) {
  if (state.forgotten) return showForgotten();
  live.showState(state);
  sets.showState(state);
  prompt.showState(state);
  notify("#storage", storageWarning(state));
  const acting = state.acting && `The simulated wearer is doing: ${formatName(state.acting)}.`;
  for (const node of document.querySelectorAll(".acting")) node.textContent = acting;
  if (state.revision !== shownRevision) {
    shownRevision = state.revision;
    loadWearer().catch(() => {
      shownRevision = null; // try again with the next state
    });
  }
}

function onEvent(kind, data) {
  if (!$("#alert").hidden) onReconnected();
  notify("#alert", "");
  EVENT_HANDLERS[kind]?.(data);
}

function onLost() {
  notify("#alert", "The gateway cannot be reached. Trying again.");
  live.showState(null);
  sets.showState(null);
  prompt.showState(null);
}

addEventListener("hashchange", showSection);
addEventListener("forgotten", showForgotten);
showSection();
listen(onEvent, onLost).then(() => closePage("This link is not valid, or its data was forgotten."));

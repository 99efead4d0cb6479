import { $, action, call, listen, notify, setText } from "./api.js";
import * as calibrate from "./calibrate.js";
import * as history from "./history.js";
import * as live from "./live.js";
import * as why from "./why.js";

const OPENERS = { live: null, calibrate: null, history: history.open, why: why.open };
let revision;

async function showSection() {
  const name = Object.hasOwn(OPENERS, location.hash.slice(1)) ? location.hash.slice(1) : "live";
  for (const link of document.querySelectorAll("nav a")) {
    $(link.hash).hidden = link.hash !== `#${name}`;
    link.ariaCurrent = $(link.hash).hidden ? null : "page";
  }
  scrollTo(0, 0);
  await OPENERS[name]?.();
}

async function describe() {
  const wearer = await call("GET", "api/wearer");
  setText("#who", `${wearer.wearer}, ${wearer.model}`);
  live.describe(wearer);
  calibrate.describe(wearer);
}

function showState(state) {
  live.show(state);
  calibrate.show(state);
  if (state && state.revision !== revision) {
    revision = state.revision;
    describe().catch(() => (revision = null));
  }
}

const HANDLERS = { state: showState, decision: live.addDecision, signal: live.addSignal };
addEventListener("hashchange", action(showSection));
action(showSection)();
listen(
  (kind, data) => {
    notify("#alert", "");
    HANDLERS[kind](data);
  },
  (reason) => {
    notify("#alert", reason);
    showState(null);
  },
);

// What every button has in common: it acts once for each tap that was meant, and says if it failed.

import { notify } from "./dom.js";

// A second tap this soon and this near is a slip, whatever has come to lie under the finger.
const DOUBLE_TAP_MS = 500;
const DOUBLE_TAP_PX = 30;
// A message is about something that has just happened, so it goes by itself.
const MESSAGE_MS = 10000;

let lastTap = null;
let messageTimer;
let isAboutConnection = false;

/** Show a message for a while. An empty one takes the last away. */
export function tell(text) {
  clearTimeout(messageTimer);
  notify("#message", text);
  isAboutConnection = false;
  messageTimer = setTimeout(() => notify("#message", ""), MESSAGE_MS);
}

/** Return an event handler that ignores repeats while it is at work, and shows its failure. */
export function action(handler) {
  let isBusy = false;
  return async (event) => {
    event?.preventDefault();
    if (isBusy) return;
    isBusy = true;
    tell("");
    try {
      await handler(event);
    } catch (error) {
      tell(error.status ? `That did not work: ${error.message}.` : error.message);
      isAboutConnection = !error.status;
    } finally {
      isBusy = false;
    }
  };
}

/** Take back a message that the gateway could not be reached. */
export function onReconnected() {
  if (isAboutConnection) tell("");
}

function isDoubleTap(tap) {
  if (!lastTap || tap.timeStamp - lastTap.timeStamp > DOUBLE_TAP_MS) return false;
  const isByKeyboard = tap.detail === 0;
  if (isByKeyboard) return tap.target === lastTap.target;
  return Math.hypot(tap.clientX - lastTap.clientX, tap.clientY - lastTap.clientY) < DOUBLE_TAP_PX;
}

function dropDoubleTaps(tap) {
  if (!tap.target.closest("button")) return;
  if (isDoubleTap(tap)) {
    tap.preventDefault();
    tap.stopPropagation();
  }
  const { timeStamp, target, clientX, clientY } = tap;
  lastTap = { timeStamp, target, clientX, clientY };
}

addEventListener("click", dropDoubleTaps, { capture: true });

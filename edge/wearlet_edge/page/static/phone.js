// Sends this phone's own motion to the gateway, if that is the wearer's sensor.

import { action } from "./actions.js";
import { call } from "./api.js";
import { $, setText } from "./dom.js";

const SEND_MS = 200;
// So many rows fit into one request.
const ROWS_PER_REQUEST = 40;
// While the gateway cannot be reached, only the last few seconds wait.
const MOST_WAITING_ROWS = 240;
const FIRST_EVENT_MS = 2000;
// WebKit on iOS passes Core Motion's acceleration on, whose sign is the opposite of the standard's.
// An iPad calls itself a Macintosh.
const isIos = /iPhone|iPad|iPod|Macintosh/.test(navigator.userAgent) && navigator.maxTouchPoints > 0;
const GRAVITY_SIGN = isIos ? -1 : 1;

const sender = String(Math.random()).slice(2);
let needsRotation = false;
let waitingRows = [];
let eventCount = 0;
let isOn = false;
let wakeLock = null;

function show(text) {
  setText("#phone-state", text);
  setText("#phone-switch", isOn ? "Stop sending" : "Use this phone as the sensor");
  $("#phone-switch").classList.toggle("primary", !isOn);
}

function rounded(value) {
  return Math.round(1e4 * value) / 1e4;
}

function onMotion({ timeStamp, accelerationIncludingGravity: acceleration, rotationRate }) {
  if (!Number.isFinite(acceleration?.x)) return;
  if (needsRotation && !Number.isFinite(rotationRate?.alpha)) {
    return stop("This phone gives no rotation. Make a model from the recipe 'acceleration'.");
  }
  const linear = [acceleration.x, acceleration.y, acceleration.z].map((own) => GRAVITY_SIGN * own);
  // Browsers give the rotation about x as alpha, about y as beta and about z as gamma.
  const turning = [rotationRate?.alpha, rotationRate?.beta, rotationRate?.gamma];
  // Events come unevenly, so each has its own time.
  waitingRows.push([timeStamp / 1000, ...linear, ...turning].map((own) => rounded(own ?? 0)));
  if (waitingRows.length > MOST_WAITING_ROWS) waitingRows.shift();
  eventCount += 1;
}

async function sendWaiting() {
  while (isOn && waitingRows.length > 0) {
    const rows = waitingRows.splice(0, ROWS_PER_REQUEST);
    try {
      await call("POST", "api/motion", { sender, rows });
      if (isOn) show("Sending. Keep this page open and the screen on.");
    } catch (error) {
      if (error.status) stop(`Not sending: ${error.message}.`);
      return;
    }
  }
}

async function keepSending() {
  await sendWaiting();
  setTimeout(keepSending, SEND_MS);
}

/** A locked screen gives no motion. The browser lets go of the lock whenever the page is hidden. */
function keepAwake() {
  wakeLock?.then((lock) => lock?.release());
  const isWanted = isOn && !document.hidden;
  wakeLock = isWanted ? navigator.wakeLock?.request("screen").catch(() => null) : null;
}

/** Stop sending, and say why. */
export function stop(reason = "") {
  isOn = false;
  waitingRows = [];
  removeEventListener("devicemotion", onMotion);
  keepAwake();
  show(reason);
}

async function start() {
  if (!window.DeviceMotionEvent) return show("This browser gives no motion to this page.");
  // iOS asks only from within a tap.
  const answer = (await DeviceMotionEvent.requestPermission?.()) ?? "granted";
  if (answer === "denied") {
    return show("Motion was not allowed. Close the browser, open this link again, and allow it.");
  }
  isOn = true;
  const countBefore = eventCount;
  addEventListener("devicemotion", onMotion);
  keepAwake();
  show("Starting.");
  setTimeout(() => {
    if (isOn && eventCount === countBefore && !document.hidden) {
      stop("No motion comes. Open this link on a phone, and allow motion sensors for this site.");
    }
  }, FIRST_EVENT_MS);
}

/** Offer the phone as the sensor, if `api/wearer` says that the gateway waits for one. */
export function showWearer(wearer) {
  if (wearer.wants_phone && $("#phone").hidden) keepSending();
  if (wearer.wants_phone) $("#phone").hidden = false;
  needsRotation = Object.keys(wearer.channels).some((name) => /^gyr/i.test(name));
}

$("#phone-switch").onclick = action(() => (isOn ? stop() : start()));
document.addEventListener("visibilitychange", keepAwake);

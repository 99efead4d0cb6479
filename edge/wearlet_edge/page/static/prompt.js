// The prompt during a take. The wearer is moving, so it fills the screen and is heard as well.

import { action, tell } from "./actions.js";
import { call } from "./api.js";
import { $, setText } from "./dom.js";
import { formatName } from "./format.js";

const START_TONES_HZ = [660, 990];
const END_TONES_HZ = [660, 440];
const RESTART_TONES_HZ = [330, 330, 330];
const TONE_S = 0.18;
const VOLUME = 0.3;

let audio = null;
let wakeLock = null;
// The take as it was last shown, and the run of the gateway that was recording it.
let shownTake = null;
let shownRun = null;

/** A browser lets a page sound only after a tap or a key. */
function allowSound() {
  audio ??= new AudioContext();
  audio.resume();
}

function sound(tonesHz) {
  if (navigator.userActivation?.hasBeenActive) navigator.vibrate?.(1000 * TONE_S * tonesHz.length);
  if (audio?.state !== "running") return;
  const volume = new GainNode(audio, { gain: VOLUME });
  volume.connect(audio.destination);
  tonesHz.forEach((frequency, index) => {
    const tone = new OscillatorNode(audio, { frequency });
    const startS = audio.currentTime + index * TONE_S;
    tone.connect(volume);
    tone.start(startS);
    tone.stop(startS + 0.9 * TONE_S);
  });
}

/** The browser lets go of the lock whenever the page is hidden, and a low battery may refuse it. */
function keepAwake(isWanted) {
  wakeLock?.then((lock) => lock?.release());
  wakeLock = isWanted ? navigator.wakeLock?.request("screen").catch(() => null) : null;
}

function soundChange(before, take) {
  const wasRecording = before?.phase === "recording";
  const isRecording = take?.phase === "recording";
  if (isRecording && !wasRecording) sound(START_TONES_HZ);
  if (wasRecording && !isRecording) {
    sound(take?.number === before.number ? RESTART_TONES_HZ : END_TONES_HZ);
  }
}

function showPhase(phase, words, note = "", count = "") {
  $("#recording").dataset.phase = phase;
  setText("#prompt", `${words}: ${formatName(shownTake.label)}`);
  setText("#prompt-note", note);
  setText("#count", count);
}

function showTake(take) {
  const count = String(Math.ceil(take.left_s));
  setText("#take-number", take.count > 1 ? `${take.number} of ${take.count}` : "");
  if (take.phase === "waiting") {
    showPhase("waiting", "Waiting for the sensor", "This take will start again.");
  } else if (take.phase === "countdown") {
    const note = take.restarted ? "The signal broke off, so this take starts again." : "";
    showPhase("countdown", "Get ready", note, count);
  } else {
    showPhase("recording", "Keep going", "", count);
  }
}

function takeIn(state) {
  const isStreaming = state.links.every((link) => link.state === "streaming");
  return state.take && !isStreaming ? { ...state.take, phase: "waiting" } : state.take;
}

/** Show how the current take is going. `state` is null when the gateway cannot be reached. */
export function showState(state) {
  if (!state) {
    if (shownTake) showPhase("waiting", "Waiting for the gateway");
    return;
  }
  const [before, take] = [shownTake, takeIn(state)];
  if (before && state.run !== shownRun) {
    tell("The gateway started again, so recording has stopped. Finished takes are kept.");
  }
  [shownTake, shownRun] = [take, state.run];
  soundChange(before, take);
  if (take) showTake(take);
  if (take && !$("#recording").open) $("#recording").showModal();
  if (!take) $("#recording").close();
  if (Boolean(take) !== Boolean(before)) keepAwake(Boolean(take));
}

/** Take the prompt off the screen. It comes back if the gateway turns out to be still recording. */
export function close() {
  shownTake = null;
  $("#recording").close();
  keepAwake(false);
}

const cancel = action(() => call("DELETE", "api/recording").finally(close));
$("#cancel").onclick = cancel;
$("#recording").oncancel = cancel;
addEventListener("click", allowSound, { capture: true });
document.onvisibilitychange = () => keepAwake(!document.hidden && shownTake !== null);

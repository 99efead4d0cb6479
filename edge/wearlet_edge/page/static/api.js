// Talking to the gateway.

import { element } from "./dom.js";

// The token stays in the address, so that a bookmark works.
const token = new URLSearchParams(location.search).get("token");
const headers = { Authorization: `Bearer ${token}` };
// The gateway sends an event every second, so this much silence means that it is gone.
const SILENCE_MS = 4000;
const RETRY_MS = 1000;
// The browser gets this long to save a download before its data is released.
const DOWNLOAD_MS = 60000;
// A request that has no answer by now has been lost on the way.
const ANSWER_MS = 60000;

/** Throw an error without a `status`, in place of the browser's "Failed to fetch". */
function brokenOff() {
  throw new Error("The gateway did not answer. Check whether that was done, and try again.");
}

async function request(method, path, body, signal) {
  const json = body && JSON.stringify(body);
  const response = await fetch(path, { method, headers, signal, body: json }).catch(brokenOff);
  if (!response.ok) {
    const answer = await response.json().catch(() => ({ error: response.statusText }));
    const error = new Error(answer.error);
    error.status = response.status;
    throw error;
  }
  return response;
}

/** Send `body` as JSON and return the parsed answer. A refusal throws the gateway's message. */
export async function call(method, path, body) {
  const response = await request(method, path, body, AbortSignal.timeout(ANSWER_MS));
  return response.json().catch(brokenOff);
}

/** Save what the gateway has at `path` as a file. A plain link could not send the token. */
export async function download(path, fileName) {
  const response = await request("GET", path);
  const href = URL.createObjectURL(await response.blob().catch(brokenOff));
  element("a", { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MS);
}

/** Parse a server-sent event, which is the two lines "event: KIND" and "data: JSON". */
function parseEvent(text) {
  const [kind, json] = text.split("\n").map((line) => line.slice(line.indexOf(" ") + 1));
  return { kind, data: JSON.parse(json) };
}

/** Pass on the events of one connection until it ends. Throws if it fails or falls silent. */
async function readEvents(onEvent) {
  const connection = new AbortController();
  let silenceTimer;
  function restartSilenceTimer() {
    clearTimeout(silenceTimer);
    silenceTimer = setTimeout(() => connection.abort(), SILENCE_MS);
  }

  restartSilenceTimer();
  try {
    const response = await request("GET", "api/events", undefined, connection.signal);
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let unfinished = "";
    while (true) {
      const chunk = await reader.read();
      if (chunk.done) return;
      restartSilenceTimer();
      const texts = (unfinished + chunk.value).split("\n\n");
      unfinished = texts.pop();
      for (const text of texts) {
        const { kind, data } = parseEvent(text);
        onEvent(kind, data);
      }
    }
  } finally {
    clearTimeout(silenceTimer);
  }
}

/**
 * Call `onEvent(kind, data)` for each of the gateway's events, and `onLost()` whenever they stop.
 * It connects again, and returns only when the gateway refuses the token.
 */
export async function listen(onEvent, onLost) {
  while (true) {
    try {
      await readEvents(onEvent);
    } catch (error) {
      if (error.status === 401) return;
    }
    onLost();
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

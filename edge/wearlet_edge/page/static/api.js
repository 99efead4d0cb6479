// Talking to the gateway, and building elements. Text only ever enters the page as text.
// The token stays in the address, so that a bookmark works.
const token = new URLSearchParams(location.search).get("token");
const headers = { Authorization: `Bearer ${token}` };
// The gateway speaks every second, so this much silence means that it is gone.
const SILENCE_MS = 4000;

export const $ = (selector) => document.querySelector(selector);
export const spoken = (name) => name.replaceAll("_", " ");
export const percent = (share) => `${Math.round(100 * share)}%`;
export const clock = (seconds) => new Date(1000 * seconds).toLocaleTimeString();

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function setText(selector, text) {
  // Rewriting the same text would make a screen reader say it again.
  if ($(selector).textContent !== text) $(selector).textContent = text;
}

export function notify(selector, text) {
  setText(selector, text);
  $(selector).hidden = !text;
}

async function request(method, path, body, signal) {
  const response = await fetch(path, { method, headers, signal, body: body && JSON.stringify(body) });
  if (!response.ok) {
    const { error } = await response.json().catch(() => ({ error: response.statusText }));
    throw Object.assign(new Error(error), { status: response.status });
  }
  return response;
}

export const call = async (method, path, body) => (await request(method, path, body)).json();

export async function download(path, name) {
  const href = URL.createObjectURL(await (await request("GET", path)).blob());
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

// Wraps a handler so that a failure is shown, not lost in the console.
export const action = (handler) => async (event) => {
  event?.preventDefault();
  notify("#message", "");
  try {
    await handler(event);
  } catch (error) {
    notify("#message", `That did not work: ${error.message}.`);
    $("#message").scrollIntoView({ block: "nearest" });
  }
};

export async function listen(onEvent, onLost) {
  for (;;) {
    const silence = new AbortController();
    let timer = setTimeout(() => silence.abort(), SILENCE_MS);
    try {
      const response = await request("GET", "api/events", undefined, silence.signal);
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      for (let rest = "", part; !(part = await reader.read()).done; ) {
        clearTimeout(timer);
        timer = setTimeout(() => silence.abort(), SILENCE_MS);
        const events = (rest + part.value).split("\n\n");
        rest = events.pop();
        for (const text of events) {
          const [kind, data] = text.split("\n").map((line) => line.slice(line.indexOf(" ") + 1));
          onEvent(kind, JSON.parse(data));
        }
      }
    } catch (error) {
      if (error.status === 401) return onLost("This link is not valid, or its data was forgotten.");
    } finally {
      clearTimeout(timer);
    }
    onLost("The gateway cannot be reached. Trying again.");
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}

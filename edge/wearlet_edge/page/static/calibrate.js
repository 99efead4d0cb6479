import { $, action, call, element, notify, setText, spoken } from "./api.js";

let wearer, recordingLabel = null, queue = [];
const added = new Set();

const classes = () => [...new Set([...wearer.classes, ...wearer.waiting_takes, ...added])];
const record = (label) => call("POST", "api/takes", { label });

export function describe(given) {
  wearer = given;
  const values = !wearer.classes.length;
  setText("#how", wearer.can_calibrate
    ? `After a countdown, keep doing it for ${wearer.take_s.toFixed(0)} seconds. A few classes are enough; all of them are better.`
    : "This model is calibrated from a labelled recording, with the wearlet command.");
  Object.assign($("#add input"), { placeholder: values ? "The true value" : "A new class", type: values ? "number" : "text", step: "any" });
  $("#recorder").hidden = !wearer.can_calibrate || recordingLabel !== null;
  const focused = document.activeElement?.dataset.label;
  $("#classes").replaceChildren(...classes().map((label) => {
    const done = wearer.waiting_takes.includes(label);
    const verb = done ? "Redo" : "Record";
    const button = element("button", { onclick: action(() => record(label)), ariaLabel: `${verb} ${spoken(label)}` }, verb);
    button.dataset.label = label;
    return element("li", {}, element("span", {}, spoken(label)), element("span", { className: "quiet" }, done ? "✓ recorded" : ""), button);
  }));
  focus(focused);
  $("#learn").disabled = !wearer.waiting_takes.length;
  $("#undo").disabled = !wearer.changes.length;
  $("#changes").replaceChildren(...wearer.changes.slice(-8).reverse().map((change) => {
    const names = [...new Set(change.takes.map(([label]) => spoken(label) || "signal"))].join(", ");
    return element("li", {}, `${new Date(1000 * change.time_s).toLocaleString()}, ${change.kind}: ${names}`);
  }));
  if (!wearer.changes.length) $("#changes").append(element("li", { className: "quiet" }, "None: the model is as it came."));
  if (wearer.take_problem) notify("#message", `The take was not kept: ${wearer.take_problem}.`);
}

function focus(label) {
  [...document.querySelectorAll("#classes button")].find((button) => button.dataset.label === label)?.focus();
}

export function show(state) {
  const take = state?.take, ended = recordingLabel !== null && !take ? recordingLabel : null;
  const started = take && recordingLabel === null;
  recordingLabel = take?.label ?? null;
  $("#recording").hidden = !take;
  $("#recorder").hidden = Boolean(take) || !wearer?.can_calibrate;
  if (take) {
    const stage = !state.links.every((link) => link.state === "streaming") ? "Waiting for the sensor" : take.phase === "countdown" ? "Get ready" : "Keep going";
    setText("#prompt", `${stage}: ${spoken(take.label)}`);
    setText("#count", String(Math.ceil(take.left_s)));
    if (started) $("#cancel").focus();
  } else if (ended !== null) {
    focus(ended);
    if (queue.length && state) action(() => record(queue.shift()))();
  }
}

async function learn(insist) {
  const result = await call("POST", "api/calibrate", { insist });
  $("#verdict").replaceChildren(...result.text.split("\n").map((line) => element("p", {}, spoken(line))));
  $("#insist").hidden = insist || (result.adopted && !result.set_aside.length);
  $("#result").hidden = false;
  $("#result").focus();
}

$("#learn").onclick = action(() => learn(false));
$("#insist").onclick = action(() => learn(true));
$("#all").onclick = action(() => {
  const left = classes().filter((label) => !wearer.waiting_takes.includes(label));
  queue = left.length ? left : classes();
  return record(queue.shift() ?? "");
});
$("#cancel").onclick = action(() => {
  queue = [];
  return call("DELETE", "api/takes", { label: "" });
});
$("#add").onsubmit = action(() => {
  const label = $("#add input").value.trim().replace(/\s+/g, " ");
  if (label) added.add(label);
  $("#add").reset();
  describe(wearer);
  focus(label);
});
$("#undo").onclick = action(async () => {
  const undone = await call("POST", "api/undo");
  $("#result").hidden = true;
  notify("#message", `The latest ${undone.kind === "pending" ? "take" : undone.kind} was undone.`);
});

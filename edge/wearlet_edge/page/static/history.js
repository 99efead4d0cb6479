import { $, action, call, clock, download, element, spoken } from "./api.js";
import { shape } from "./charts.js";

function chosenDay() {
  const start = new Date(`${$("#day").value}T00:00`), end = new Date(start);
  end.setDate(start.getDate() + 1);
  return `since=${start / 1000}&until=${end / 1000}`;
}

function duration(seconds) {
  if (seconds < 90) return `${seconds.toFixed(0)} s`;
  const minutes = Math.round(seconds / 60);
  return minutes < 90 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

// Each class has a lane with its name, so that no colour has to be told from another.
export async function open() {
  const now = new Date();
  $("#day").value ||= new Date(now - 60000 * now.getTimezoneOffset()).toISOString().slice(0, 10);
  const { start, end, seconds, timeline } = await call("GET", `api/history?${chosenDay()}`);
  const lanes = Object.entries(seconds).sort((a, b) => b[1] - a[1]).flatMap(([label, total]) => {
    const path = timeline.map((own, x) => (own === label ? `M${x} 0h1v1h-1z` : "")).join("");
    const frame = { class: "lane", viewBox: `0 0 ${timeline.length} 1`, preserveAspectRatio: "none", "aria-hidden": true };
    return [element("span", {}, spoken(label)), shape("svg", frame, shape("path", { d: path })), element("span", {}, duration(total))];
  });
  const axis = element("div", { className: "axis" }, element("span", {}, clock(start)), element("span", {}, clock(end)));
  $("#timeline").replaceChildren(lanes.length
    ? element("div", { className: "bars" }, ...lanes, element("span"), axis)
    : element("p", { className: "quiet" }, "Nothing was decided on this day."));
}

$("#day").onchange = action(open);
for (const button of document.querySelectorAll("[data-csv]")) {
  const kind = button.dataset.csv;
  button.onclick = action(() => download(`api/history.csv?kind=${kind}&${chosenDay()}`, `${kind}-${$("#day").value}.csv`));
}
$("#export").onclick = action(() => download("api/export", "wearer.zip"));
$("#forget").onclick = action(async () => {
  if (confirm("Delete your calibration and all your history from this gateway? This cannot be undone.")) {
    await call("POST", "api/forget");
    location.reload();
  }
});

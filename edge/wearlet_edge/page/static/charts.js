import { element } from "./api.js";

export function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// `shades` darkens the ground behind each sample, from 0 to 1.
export function trace(name, values, length = values.length, shades = []) {
  const low = Math.min(...values), span = Math.max(...values) - low || 1;
  const start = length - values.length;
  const points = values.map((value, i) => `${start + i},${(94 - (88 * (value - low)) / span).toFixed(1)}`);
  const width = Math.ceil(shades.length / 100);
  const bands = shades.flatMap((shade, x) =>
    x % width ? [] : [shape("rect", { x, width, height: 100, class: "shade", opacity: 0.5 * shade })]);
  const frame = { viewBox: `0 0 ${Math.max(length - 1, 1)} 100`, preserveAspectRatio: "none", "aria-hidden": true };
  const plot = shape("svg", frame, ...bands, shape("polyline", { points: points.join(" ") }));
  return element("div", { className: "trace" }, element("span", {}, name), plot);
}

export const traces = (names, rows, length, shades) =>
  names.slice(0, rows[0]?.length ?? 0).map((name, i) => trace(name, rows.map((row) => row[i]), length, shades));

export function bar(share) {
  const node = element("div", { className: "bar" });
  node.style.width = `${100 * share}%`;
  return node;
}

// Small charts, drawn as SVG that stretches to fill its place.

import { element } from "./dom.js";

// A trace's height, and where its lowest and highest values are drawn, from the top.
const TRACE_HEIGHT = 100;
const LOWEST_Y = 94;
const HIGHEST_Y = 6;
// Shading is thinned to this many bands, which keeps long windows quick to draw.
const MAX_BANDS = 100;

/** Return a new SVG element with these attributes and children. */
export function svgElement(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** Return a drawing of `width` by `height` units, which screen readers skip. */
export function drawing(width, height, shapes) {
  const attributes = {
    viewBox: `0 0 ${width} ${height}`,
    preserveAspectRatio: "none",
    "aria-hidden": true,
  };
  return svgElement("svg", attributes, ...shapes);
}

function shadedBands(shades) {
  const width = Math.ceil(shades.length / MAX_BANDS);
  const bands = [];
  for (let x = 0; x < shades.length; x += width) {
    const opacity = 0.5 * shades[x];
    bands.push(svgElement("rect", { x, width, height: TRACE_HEIGHT, class: "shade", opacity }));
  }
  return bands;
}

/**
 * Return a named line plot, scaled to the range of its `values` and of any that it `includes`.
 * It has room for `length` samples, and fewer are drawn at its right end.
 * `shades` darkens the ground behind each sample, from 0 to 1.
 */
export function trace(name, values, length = values.length, shades = [], includes = []) {
  const lowest = Math.min(...values, ...includes);
  const range = Math.max(...values, ...includes) - lowest || 1;
  const firstX = length - values.length;
  const points = values.map((value, index) => {
    const y = LOWEST_Y - ((LOWEST_Y - HIGHEST_Y) * (value - lowest)) / range;
    return `${firstX + index},${y.toFixed(1)}`;
  });
  const line = svgElement("polyline", { points: points.join(" ") });
  const plot = drawing(Math.max(length - 1, 1), TRACE_HEIGHT, [...shadedBands(shades), line]);
  return element("div", { className: "trace" }, element("span", {}, name), plot);
}

/** Return a `trace` for each channel of `rows`, which is indexed as [time][channel]. */
export function traces(names, rows, length, shades) {
  const channelCount = rows[0]?.length ?? 0;
  return names.slice(0, channelCount).map((name, channel) => {
    const values = rows.map((row) => row[channel]);
    return trace(name, values, length, shades);
  });
}

/** Return a horizontal bar that fills a share of its place, from 0 to 1. */
export function bar(share) {
  const node = element("div", { className: "bar" });
  node.style.width = `${100 * share}%`;
  return node;
}

/** Return a time axis, whose labels are evenly spaced from its left end to its right. */
export function axis(labels) {
  const ticks = labels.map((label) => element("span", {}, label));
  return element("div", { className: "axis" }, ...ticks);
}

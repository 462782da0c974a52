// Rates and delays, from the differences of the operator's counters. The history lives only in this tab.

import { html, svg } from "./dom.js";
import { duration } from "./parts.js";

const SECONDS = 60;
const [WIDTH, HEIGHT] = [600, 100];
const histories = new Map();

/** Notes a controller's counters, and returns what happened in each interval of the last minute. */
export function intervals(controller, clock) {
  const earlier = histories.get(controller.name) ?? [];
  const samples = [...earlier.filter((each) => each.clock < clock && clock - each.clock < SECONDS + 2), { ...controller, clock }];
  histories.set(controller.name, samples);
  return samples.slice(1).flatMap((now, at) => {
    const gain = (name) => now[name] - samples[at][name];
    if (gain("passes") < 0) return []; // the operator was restarted
    return {
      age: clock - now.clock,
      rate: gain("passes") / gain("clock"),
      errors: gain("errors") / gain("clock"),
      wait: gain("waitSeconds") / (gain("waits") || 1),
      pass: gain("passSeconds") / (gain("passes") || 1),
    };
  });
}

const perSecond = (value) => `${value.toFixed(value && value < 10 ? 1 : 0)}/s`;

export const ratePlot = (points) => plot(points, { rate: "passes", errors: "failed" }, perSecond, 1);
export const delayPlot = (points) => plot(points, { pass: "in a pass", wait: "in the queue" }, duration, 0.001);

function plot(points, series, format, least) {
  const names = Object.keys(series);
  const top = Math.max(least, ...points.flatMap((point) => names.map((name) => point[name])));
  const span = Math.max(points[0]?.age ?? 0, 10);
  const x = (point) => (WIDTH * (1 - point.age / span)).toFixed(1);
  const shapes = names.filter((name, at) => at === 0 || points.some((point) => point[name])).map((name) => {
    const line = points.map((point) => `${x(point)},${(HEIGHT - 1 - ((HEIGHT - 6) * point[name]) / top).toFixed(1)}`);
    const area = points.length ? [`${x(points[0])},${HEIGHT}`, ...line, `${x(points.at(-1))},${HEIGHT}`] : [];
    return svg("g", { class: name }, svg("polygon", { points: area.join(" ") }), svg("polyline", { points: line.join(" ") }));
  });
  const legend = names.map((name) =>
    html("span", { class: `series ${name}` }, html("b", {}, points.length ? format(points.at(-1)[name]) : "–"), ` ${series[name]}`),
  );
  return html(
    "figure",
    { class: "plot" },
    html("figcaption", {}, legend),
    svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" }, shapes),
    html("div", { class: "axis" }, html("span", {}, `last ${duration(span)}`), html("span", {}, `top ${format(top)}`)),
  );
}

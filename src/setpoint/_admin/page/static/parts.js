// Links, wording and small pieces that several views use. All of a view's state is in its link.

import { html } from "./dom.js";

export const STATES = { failing: "failing", pending: "pending", queued: "queued", ok: "fine" };

export function link(view, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return `#/${view}${given.size ? `?${given}` : ""}`;
}

export const keyLink = ({ controller, namespace, name }) => link("key", { controller, namespace, name });
export const path = ({ namespace, name }) => (namespace ? `${namespace}/${name}` : name);
export const keyName = (key) => (key.kind ? path(key) : key.controller);
export const inCluster = ({ cluster }) => (cluster ? ` in ${cluster}` : "");
export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;

export function duration(seconds) {
  const [value, unit] = seconds < 1 ? [seconds * 1000, "ms"] : seconds < 120 ? [seconds, "s"] : [seconds / 60, "min"];
  return `${value.toFixed(value < 10 ? 1 : 0)} ${unit}`;
}

export const badge = (state, text = STATES[state]) => html("span", { class: `badge ${state}` }, text);
export const muted = (...children) => html("span", { class: "muted" }, children);
export const note = (...children) => html("p", { class: "note" }, children);

export const objectAnchor = (object) =>
  html("a", { href: link("object", object) }, `${object.kind} ${path(object)}${inCluster(object)}`);

export const card = (title, ...children) =>
  html("section", { class: "card" }, title && html("h2", {}, title), children);

export const heading = (kind, name, ...beside) =>
  html("div", { class: "heading" }, html("p", { class: "muted" }, kind), html("h1", {}, name, " ", beside));

/** `columns` maps each heading to its cells' class. */
export function table(columns, rows, style = "") {
  const classes = Object.values(columns);
  const head = Object.keys(columns).map((text, at) => html("th", { class: classes[at], scope: "col" }, text));
  const body = rows.map((cells) => html("tr", {}, cells.map((cell, at) => html("td", { class: classes[at] }, cell))));
  return html("table", { class: style }, html("thead", {}, html("tr", {}, head)), html("tbody", {}, body));
}

export const searchBox = (label, value = "") =>
  html("input", { type: "search", name: "q", value, placeholder: `${label}  ( / )`, "aria-label": label, autocomplete: "off", spellcheck: "false" });

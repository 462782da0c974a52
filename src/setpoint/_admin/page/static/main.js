// Shows the view that the link names, and keeps it current while the tab is visible.

import * as dependents from "./dependents.js";
import { html, update } from "./dom.js";
import { key } from "./key.js";
import { keys } from "./keys.js";
import { overview } from "./overview.js";
import { card, link, note } from "./parts.js";

const VIEWS = { overview, keys, key, ...dependents };
const INTERVAL_MS = 1000;
const PATIENCE_MS = 8000;
const REST_FACTOR = 5; // times the length of an answer, so that a slow one is asked for less often

const main = document.querySelector("main");
let timer;
let request;

function route() {
  const [name, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  return { name: Object.hasOwn(VIEWS, name) ? name : "overview", query: new URLSearchParams(query.join("?")) };
}

async function ask(name, query, signal) {
  const response = await fetch(`/ui/api/${name}?${query}`, {
    signal: AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]),
  });
  return response.json();
}

async function refresh({ arrived = false } = {}) {
  clearTimeout(timer);
  request?.abort();
  if (document.hidden) return;
  const { signal } = (request = new AbortController());
  const { name, query } = route();
  const began = performance.now();
  const data = await ask(name, query, signal).catch(() => null);
  if (signal.aborted) return;
  const rest = data ? REST_FACTOR * (performance.now() - began) : 0;
  timer = setTimeout(refresh, Math.min(Math.max(INTERVAL_MS, rest), PATIENCE_MS / 2));
  showConnection(data !== null);
  if (data) show(name, Object.fromEntries(query), data, arrived);
}

function showConnection(isLive) {
  document.body.classList.toggle("stale", !isLive);
  document.getElementById("gone").hidden = isLive;
  update(document.getElementById("live"), isLive ? "live" : "no answer");
}

function show(name, query, data, arrived) {
  const isNew = main.dataset.view !== name || (arrived && !main.querySelector("input"));
  if (isNew) main.replaceChildren();
  update(main, data.error ? card(null, html("h1", {}, "Not here"), note(data.error)) : VIEWS[name](data, query));
  update(document.getElementById("operator"), data.operator);
  document.title = `${main.querySelector("h1").textContent.trim()} · ${data.operator}`;
  for (const tab of document.querySelectorAll("nav[aria-label=Views] a")) {
    tab.ariaCurrent = tab.dataset.views.split(" ").includes(name) ? "page" : null;
  }
  if (isNew && main.dataset.view) {
    scrollTo(0, 0);
    (main.querySelector("input") ?? main).focus({ preventScroll: true });
  }
  main.dataset.view = name;
}

function search({ target }) {
  const { name, query } = route();
  history.replaceState(null, "", link(name, { ...Object.fromEntries(query), page: "", [target.name]: target.value }));
  clearTimeout(timer);
  timer = setTimeout(refresh, 80);
}

function shortcut(event) {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input")) return;
  event.preventDefault();
  const box = main.querySelector("input");
  if (box) box.select();
  else location.hash = link("keys");
}

function switchTheme() {
  const root = document.documentElement;
  const isDark = (root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
  localStorage.theme = root.dataset.theme = isDark ? "light" : "dark";
}

if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
document.getElementById("theme").addEventListener("click", switchTheme);
document.addEventListener("keydown", shortcut);
document.addEventListener("visibilitychange", () => refresh());
main.addEventListener("input", search);
addEventListener("hashchange", () => refresh({ arrived: true }));
refresh();

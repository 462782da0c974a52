// The searchable list of keys. The operator filters and sorts, and sends one page.

import { html } from "./dom.js";
import { STATES, badge, card, count, keyLink, keyName, link, muted, note, number, searchBox, table } from "./parts.js";

export function keys(data, query) {
  const choice = (name, value, ...text) => {
    const isChosen = (query[name] ?? "") === value;
    return html("a", { class: "choice", href: link("keys", { ...query, page: "", [name]: value }), "aria-current": isChosen && "true" }, text);
  };
  const states = Object.entries(STATES).map(([state, text]) => choice("state", state, text, muted(` ${number(data.counts[state])}`)));
  const controllers = data.controllers.map((name) => choice("controller", name, name));
  const rows = data.keys.map((key) => [
    badge(key.state),
    html("a", { href: keyLink(key) }, keyName(key)),
    [key.controller, muted(` ${key.kind}`)],
    html("span", { class: "reason" }, key.reason, key.failures > 1 && muted(` (${key.failures} in a row)`)),
  ]);
  const columns = { state: "state", key: "name", controller: "wide-only", reason: "" };
  return [
    html("h1", {}, count(data.total, "key")),
    searchBox("Search names, kinds and reasons", query.q),
    html(
      "div",
      { class: "choices" },
      html("nav", { "aria-label": "State" }, choice("state", "", "any state"), states),
      controllers.length > 1 && html("nav", { "aria-label": "Controller" }, choice("controller", "", "any controller"), controllers),
    ),
    card(null, rows.length ? table(columns, rows, "keys") : note("No key matches.")),
    data.pages > 1 && pager(data, query),
  ];
}

function pager({ page, pages }, query) {
  const step = (to, text) => html("a", { class: "choice", href: to >= 1 && to <= pages && link("keys", { ...query, page: to }) }, text);
  return html("nav", { class: "pager", "aria-label": "Pages" }, step(page - 1, "Previous"), muted(`page ${number(page)} of ${number(pages)}`), step(page + 1, "Next"));
}

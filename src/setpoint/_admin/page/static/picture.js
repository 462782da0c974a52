// One node in the middle, with what leads to it on the left and what it leads to on the right.

import { html, svg } from "./dom.js";
import { badge, count, inCluster, keyLink, keyName, link, note, number, path } from "./parts.js";

const TYPES = { list: "list", children: "children", kind: "kind", cluster: "cluster", source: "source", key: "another key" };

/** Each side has a `title`, `nodes`, their `total`, and what to say if it is `empty`. */
export function picture(left, middle, right, view, query) {
  const sides = [left, right];
  const rows = Math.max(1, ...sides.map((side) => side?.nodes.length ?? 0));
  const isCut = sides.some((side) => side && side.nodes.length < side.total);
  return [
    html(
      "div",
      { class: `picture ${left ? "" : "one-sided"}` },
      left && [column(left, "left"), edges(left.nodes, rows, "left")],
      html("div", { class: "middle" }, node(middle)),
      edges(right.nodes, rows, "right"),
      column(right, "right"),
    ),
    isCut && !query.all && note(html("a", { href: link(view, { ...query, all: 1 }) }, "Show more")),
  ];
}

function column({ title, nodes, total, empty }, side) {
  const shown = nodes.length < total ? `${number(nodes.length)} of ${number(total)}` : number(total);
  return [
    html("h2", { class: side }, title, html("span", { class: "muted" }, ` ${shown}`)),
    html("ul", { class: side }, nodes.length ? nodes.map((each) => html("li", {}, node(each))) : html("li", { class: "muted" }, empty)),
  ];
}

/** All nodes are equally high, so the lines need no measuring. */
function edges(nodes, rows, side) {
  const lines = nodes.map((each, at) => {
    const ends = [(rows - nodes.length) / 2 + at + 0.5, rows / 2];
    const [from, to] = side === "left" ? ends : ends.reverse();
    return svg("path", { class: each.missing ? "missing" : each.woke && "woke", d: `M0 ${from} C.5 ${from} .5 ${to} 1 ${to}` });
  });
  const drawing = svg("svg", { viewBox: `0 0 1 ${rows}`, preserveAspectRatio: "none", "aria-hidden": "true" }, lines);
  return html("div", { class: `edges ${side}` }, drawing);
}

function describe(data) {
  if (data.type === "reconciler") {
    const kind = `${data.controller} · ${data.kind || "singleton"}`;
    return { href: keyLink(data), kind, name: keyName(data), mark: badge(data.state) };
  }
  const mark = data.missing ? badge("pending", "missing") : data.woke && badge("woke", "woke it");
  if (data.type === "object") {
    const kind = data.link.kind + inCluster(data.link);
    return { href: link("object", data.link), kind, name: path(data.link), mark };
  }
  const name = data.title.replace(/^the source /, "");
  return { href: link("readers", data.link), kind: TYPES[data.type], name, mark };
}

function node(data) {
  const { href, kind, name, mark } = describe(data);
  const foot = [data.how, data.others > 0 && count(data.others, "other key")].filter(Boolean).join(" · ");
  return html(
    "a",
    { class: `node ${data.missing ? "missing" : ""}`, href: !data.isHere && href, title: [name, foot].filter(Boolean).join("\n") },
    html("span", { class: "kind" }, html("span", {}, kind), mark),
    html("b", {}, name),
    foot && html("span", { class: "how" }, foot),
  );
}

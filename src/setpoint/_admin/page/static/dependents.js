// What would wake if this changed? A search for any object, and the keys that depend on one.

import { html } from "./dom.js";
import { badge, card, count, heading, inCluster, link, note, number, path, searchBox, table } from "./parts.js";
import { picture } from "./picture.js";

export function objects(data, query) {
  const rows = data.objects.map((each) => [
    each.link.kind + inCluster(each.link),
    [html("a", { href: link("object", each.link) }, path(each.link)), " ", !each.exists && badge("pending", "missing")],
  ]);
  return [
    html("h1", {}, "What would wake if this changed?"),
    searchBox("Search objects by kind, namespace and name", query.q),
    card(null, rows.length ? table({ kind: "name", object: "" }, rows) : note("No object that the operator watches matches.")),
    rows.length < data.total && note(`These are the first ${rows.length} of ${number(data.total)}.`),
  ];
}

export function object(data, query) {
  const writers = { ...data.writers, title: "Written by" };
  const readers = { ...data.readers, title: "Read by", empty: "no key" };
  const here = { type: "object", link: data.link, missing: !data.exists, isHere: true };
  const facts = [
    `If it ${data.exists ? "changed" : "appeared"}, ${wakers(data.waking)}.`,
    data.waking > 0 && data.exists && " Each wakes only for the part that its node names.",
    data.otherLists > 0 && ` So would the readers of ${count(data.otherLists, "list")} of this kind, if it came to match.`,
  ];
  return [
    heading(data.link.kind + inCluster(data.link), path(data.link), !data.exists && badge("pending", "missing")),
    html("p", { class: "facts" }, facts),
    card(null, picture(writers.total ? writers : null, here, readers, "object", query)),
  ];
}

export function readers(data, query) {
  const side = { ...data.readers, title: "Read by", empty: "no key" };
  return [
    heading(data.type, data.title),
    html("p", { class: "facts" }, `If it changed, ${wakers(side.total)}.`),
    card(null, picture(null, { ...data, isHere: true }, side, "readers", query)),
  ];
}

const wakers = (keys) => (keys ? `${count(keys, "key")} could wake` : "no key would wake");

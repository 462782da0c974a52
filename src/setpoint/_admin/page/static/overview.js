// Is it well, and if not, why?

import { html, svg } from "./dom.js";
import { STATES, badge, card, count, inCluster, keyLink, keyName, link, muted, number, table } from "./parts.js";
import { delayPlot, intervals, ratePlot } from "./plots.js";

const MOST_PROBLEMS = 5;
const WATCH_STATES = { watching: "ok", polling: "ok", listing: "queued", "not served": "idle", broken: "failing" };

export function overview(data) {
  return [
    verdict(data),
    html("div", { class: "stack" }, data.controllers.map((each) => controller(each, data.clock))),
    html("div", { class: "columns" }, [watches, sources, webhooks, clusters, replicas].map((part) => part(data))),
  ];
}

function headline({ controllers, problems, standby }) {
  const total = (state) => controllers.reduce((sum, each) => sum + each.keys[state], 0);
  const [failing, pending] = [total("failing"), total("pending")];
  const are = (keys, state) => `${count(keys, "key")} ${keys === 1 ? "is" : "are"} ${state}`;
  if (failing) return ["failing", are(failing, "failing") + (pending ? `, and ${number(pending)} pending` : "")];
  if (problems.some((each) => each.state === "failing")) return ["failing", "Something is wrong"];
  if (pending) return ["pending", are(pending, "pending")];
  if (problems.length) return ["pending", "Not all is well"];
  return standby ? ["idle", "This replica is a standby, and runs no passes"] : ["ok", "All is well"];
}

function verdict(data) {
  const { problems, reasons } = data;
  const [state, title] = headline(data);
  const lines = [
    problems.slice(0, MOST_PROBLEMS).map((each) => line(badge(each.state, "operator"), html("span", {}, each.text))),
    problems.length > MOST_PROBLEMS && line(muted(`and ${problems.length - MOST_PROBLEMS} more`)),
    reasons.map(reason),
  ];
  return html("section", { class: `card verdict ${state}` }, html("h1", {}, title), html("ul", {}, lines));
}

const line = (...children) => html("li", {}, children);

function reason(key) {
  const like = link("keys", { controller: key.controller, state: key.state, q: key.reason.slice(0, 80) });
  const more = key.count > 1 && [muted(" and "), html("a", { href: like }, `${number(key.count - 1)} more`)];
  return line(
    badge(key.state),
    html("span", { class: "reason" }, key.reason),
    html("span", { class: "who" }, html("a", { href: keyLink(key) }, keyName(key)), more),
  );
}

function controller(data, clock) {
  const points = intervals(data, clock);
  const counts = Object.entries(STATES).map(([state, text]) =>
    html(
      "a",
      { class: `count ${data.keys[state] ? state : "idle"}`, href: link("keys", { controller: data.name, state }) },
      html("b", {}, number(data.keys[state])),
      ` ${text}`,
    ),
  );
  const doing = data.started ? `${data.running} of ${count(data.workers, "worker")} busy` : "not started";
  const summary = html(
    "div",
    {},
    html("h2", {}, html("a", { href: link("keys", { controller: data.name }) }, data.name), muted(` ${data.kind || "singleton"} · ${doing}`)),
    bar(data.keys),
    html("div", { class: "counts" }, counts),
  );
  return html("section", { class: "card controller" }, summary, ratePlot(points), delayPlot(points));
}

/** One key in trouble still shows among 50,000. */
function bar(keys) {
  const total = Object.values(keys).reduce((sum, each) => sum + each);
  let width = 0;
  const parts = Object.keys(STATES).map((state) => {
    const x = width;
    width += keys[state] && Math.max((100 * keys[state]) / total, 1.5);
    return svg("rect", { class: state, x, width: width - x, height: 1 });
  });
  return svg("svg", { class: "bar", viewBox: `0 0 ${width || 1} 1`, preserveAspectRatio: "none", "aria-hidden": "true" }, parts);
}

const scrolling = (label, content) => html("div", { class: "scrolling", role: "group", "aria-label": label }, content);

function watches(data) {
  const rows = data.watches.map((each) => [
    [html("a", { href: link("objects", { q: each.kind }) }, each.kind), muted(`${inCluster(each)} ${each.scope}`)],
    number(each.objects),
    badge(WATCH_STATES[each.state], each.state),
  ]);
  return card("Watches", scrolling("Watches", table({ kind: "", objects: "number", state: "state" }, rows)));
}

function sources(data) {
  const rows = data.sources.map((each) => [
    each.name,
    number(each.values),
    number(each.calls),
    each.failing ? badge("failing", `${number(each.failing)} failing`) : badge("ok"),
  ]);
  const columns = { source: "", values: "number", calls: "number", state: "state" };
  return rows.length > 0 && card("Sources", scrolling("Sources", table(columns, rows)));
}

function webhooks(data) {
  const rows = data.webhooks.map((each) => [each.path, number(each.calls), number(each.failed)]);
  const columns = { path: "", calls: "number", failed: "number" };
  return rows.length > 0 && card("Webhooks", scrolling("Webhooks", table(columns, rows)));
}

function clusters(data) {
  const rows = data.clusters.map((each) => [
    each.name,
    number(each.objects),
    each.error ? badge("failing", "broken") : badge("ok", "connected"),
  ]);
  const columns = { cluster: "", objects: "number", state: "state" };
  return rows.length > 0 && card("Other clusters", scrolling("Other clusters", table(columns, rows)));
}

function replicas({ leases, shards }) {
  const whose = (shard) => (shard.ours ? "this replica" : shard.holder || "no replica");
  const cells = shards.map((shard, at) =>
    html("li", { class: shard.ours ? "ok" : shard.holder ? "idle" : "failing", title: whose(shard) }, at),
  );
  const holders = [...Map.groupBy(shards, whose)].map(([holder, held]) => [holder, count(held.length, "shard")]);
  const rows = leases.map((each) => [`Lease ${each.name}`, each.held ? badge("ok", "held here") : badge("idle", "elsewhere")]);
  return (
    leases.length > 0 &&
    card(
      shards.length ? "Leases and shards" : "Leases",
      table({ name: "", holds: "state" }, [...rows, ...holders]),
      cells.length > 0 && html("ol", { class: "shards", "aria-label": "Shards" }, cells),
    )
  );
}

// One key: how it is now, a picture of what it reads and writes, and a timeline of its passes.

import { html } from "./dom.js";
import { badge, card, duration, heading, keyName, muted, note, objectAnchor } from "./parts.js";
import { picture } from "./picture.js";

const OUTCOMES = { done: "ok", requeue: "ok", pending: "pending", conflict: "queued", error: "failing" };

export function key(data, query) {
  const reads = { ...data.reads, title: "Reads", empty: data.object ? "only its own object" : "nothing" };
  const writes = { ...data.writes, title: "Writes", empty: "nothing" };
  return [
    heading(`${data.kind || "singleton"} · controller ${data.controller}`, keyName(data), badge(data.state)),
    html("ul", { class: "facts" }, facts(data).map((each) => html("li", {}, each))),
    card(null, picture(reads, { ...data, type: "reconciler", isHere: true }, writes, "key", query)),
    card(
      "Passes, the latest first",
      data.passes.length ? html("ol", { class: "timeline" }, data.passes.map(pass)) : note("The journal holds none of its passes."),
    ),
  ];
}

function facts(data) {
  return [
    data.reason && html("span", { class: `reason ${data.state}` }, data.reason),
    data.failures > 1 && `${data.failures} passes in a row have failed.`,
    data.runningSeconds !== null && `In a pass for ${duration(data.runningSeconds)}.`,
    data.queued && "It waits for a worker.",
    data.timerSeconds !== null && `It runs again in ${duration(data.timerSeconds)} at the latest.`,
    ...data.fights.map((each) => `It fights ${each.with} over ${each.field} of ${each.object}.`),
    ...data.unclaimedFinalizers.map((name) => `No controller will remove its finalizer ${name}.`),
    data.object && ["See what else depends on ", objectAnchor(data.object), "."],
  ].filter(Boolean);
}

function pass(record) {
  const started = new Date(record.started * 1000);
  const state = OUTCOMES[record.outcome];
  const repeats = record.repeats > 1 ? ` · the last of ${record.repeats} like it` : "";
  const steps = [
    record.causes.map((each) => step("because", cause(each))),
    record.writes.map((each) => step(each.result, [`${each.verb} `, objectAnchor(each.object)])),
  ];
  return html(
    "li",
    { class: state },
    html(
      "div",
      { class: "outcome" },
      html("time", { datetime: started.toISOString(), title: started.toISOString() }, clockTime(started)),
      badge(state, record.outcome),
      muted(duration(record.seconds) + repeats),
      record.reason && html("span", { class: "reason" }, record.reason),
    ),
    html("dl", {}, steps),
  );
}

function clockTime(date) {
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(undefined, { dateStyle: isToday ? undefined : "medium", timeStyle: "medium", hourCycle: "h23" });
}

const step = (word, content) => [html("dt", { class: word }, word), html("dd", {}, content)];

function cause({ object, text, fields, moreFields }) {
  const rows = fields.map((each) =>
    html("li", {}, `${each.field} `, each.old !== null && html("del", {}, each.old), " ", each.new !== null && html("ins", {}, each.new)),
  );
  return [
    object && [objectAnchor(object), " "],
    text,
    rows.length > 0 && html("ul", { class: "fields" }, rows, moreFields > 0 && html("li", {}, `and ${moreFields} more`)),
  ];
}

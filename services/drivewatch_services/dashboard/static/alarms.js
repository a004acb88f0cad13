// The list of alarms and outages. Each entry's evidence is fetched at once, so it can be opened after the run has ended.
import { $, element, setText } from "./dom.js";
import { drawPlots } from "./plots.js";

const items = new Map();
let newest = { alarms: [], streams: [] }, opened = null;
const keyOf = (entry) => `${entry.number}-${entry.began_at}`;
const titleOf = (entry) => [entry.monitors.join(", "), entry.reasons.join(", ")].filter(Boolean).join(": ");
const jpegUrl = (base64) => `data:image/jpeg;base64,${base64}`;
const clockTime = (unixS) => new Date(1000 * unixS).toLocaleTimeString();

function duration(seconds) {
  return seconds < 100 ? `${seconds.toFixed(1)} s` : `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
}

function describe(entry, online) {
  const open = entry.ended_at === null, from = entry.start_s.toFixed(1), to = entry.end_s.toFixed(1);
  const where = newest.streams.length > 1 ? `${entry.vehicle}${entry.camera && `/${entry.camera}`}, ` : "";
  if (entry.kind === "outage") {
    const lasted = `${open && online ? "for" : open ? "at least" : "lasted"} ${duration(entry.lasted_s)}`;
    return `${where}outage at ${from} s, ${clockTime(entry.began_at)}, ${lasted}${entry.times > 1 ? `, on and off ${entry.times} times` : ""}`;
  }
  const lasted = duration(entry.end_s - entry.start_s);
  if (open && online) return `${where}${entry.monitor}, since ${from} s, for ${lasted}${entry.unwatched ? "; not judged now" : ""}`;
  return `${where}${entry.monitor}, ${from} to ${to} s, ${open || entry.unwatched ? `at least ${lasted}; its end was not seen` : `lasted ${lasted}`}`;
}

function drawOpened() {
  const { entry, evidence, node } = opened;
  setText($("#entry h2"), titleOf(entry));
  setText($("#entry p"), [node.querySelector("span").textContent, evidence?.fired.length && `Fired: ${evidence.fired.join(", ")}`].filter(Boolean).join(". "));
  if (opened.drawn === evidence) return;
  opened.drawn = evidence;
  $("#entry .pictures").replaceChildren(...Object.entries(evidence?.pictures ?? {}).map(([caption, jpeg]) =>
    element("figure", Object.assign(element("img"), { src: jpegUrl(jpeg), alt: caption }), element("figcaption", caption))));
  const history = evidence?.history ?? [];
  const channels = Object.keys(history.at(-1)?.[1] ?? {}).map((name) => ({
    name, history, threshold: evidence.thresholds[name], bad: entry.reasons.includes(name) || evidence.fired.includes(name),
    caption: evidence.thresholds[name] ? name : `${name} · metres driven on the same picture`,
  }));
  $("#entry h3").hidden = !channels.length;
  drawPlots($("#entry .plots"), channels, history[0]?.[0], history.at(-1)?.[0], entry.start_s);
}

function makeItem(entry) {
  const button = element("button", element("div", element("strong"), element("span")));
  const item = { node: element("li", button), version: 0 };
  item.node.className = entry.kind;
  if (entry.kind === "alarm") button.prepend(Object.assign(element("img"), { alt: "" }));
  button.onclick = () => {
    opened = Object.assign(item, { drawn: null });
    $("#entry").showModal();
    drawOpened();
  };
  return item;
}

async function fetchEvidence(item) {
  const version = item.version = item.entry.version;
  const evidence = await fetch(`alarms/${item.entry.number}`).then((answer) => answer.json()).catch(() => null);
  if (item.version !== version) return;
  if (!evidence) return item.version = 0;
  item.evidence = evidence;
  const [first] = Object.values(evidence.pictures), image = item.node.querySelector("img");
  if (first && !image.src) image.src = jpegUrl(first);
}

// Without a state, the connection is lost, and the entries stay as they were last heard of.
export function drawAlarms(state) {
  newest = state ?? newest;
  const runs = Map.groupBy(newest.alarms, (entry) => `${entry.vehicle} ${entry.run_id}`), wanted = new Map();
  for (const [run, entries] of runs) {
    const { vehicle, run_id: runId } = entries[0], current = newest.streams.some((each) => each.vehicle === vehicle && each.run_id === runId);
    if (runs.size > 1 || !current) {
      const heading = items.get(run) ?? { node: Object.assign(element("li"), { className: "run" }) };
      setText(heading.node, `${current ? "This run" : "An earlier run"} of ${vehicle}, ${runId}`);
      wanted.set(run, heading);
    }
    for (const entry of entries) {
      const item = Object.assign(items.get(keyOf(entry)) ?? makeItem(entry), { entry });
      setText(item.node.querySelector("strong"), titleOf(entry));
      setText(item.node.querySelector("span"), describe(entry, state !== null));
      item.node.dataset.tone = entry.kind === "outage" ? "warn" : entry.ended_at === null && state ? "bad" : "";
      if (state && item.version !== entry.version) fetchEvidence(item);
      wanted.set(keyOf(entry), item);
    }
  }
  // Nodes that stay are left in place, so that they keep the keyboard's focus.
  for (const [key, { node }] of items) if (!wanted.has(key)) node.remove();
  items.clear();
  [...wanted].forEach(([key, item], place) => {
    items.set(key, item);
    if ($("#alarms").children[place] !== item.node) $("#alarms").insertBefore(item.node, $("#alarms").children[place] ?? null);
  });
  if ($("#entry").open) drawOpened();
}

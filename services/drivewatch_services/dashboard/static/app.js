// Asks for the state a few times a second and draws it.
import { drawAlarms } from "./alarms.js";
import { $, colour, element, setText, toneOf } from "./dom.js";
import { drawPlots } from "./plots.js";

const POLL_MS = 100, CURRENT_MS = 500, ANSWER_MS = 1200, SILENT_S = 1.4, FRAME_STALE_S = 1, PLOT_S = 20, GRID_OPACITY = 0.3;
const ANNOUNCE_AFTER_MS = 400;
const WORST_FIRST = ["alarm", "stopped", "unavailable", "starting", "creeping", "released", "slowed", "clear"];

function tile(id, state, detail = "") {
  const node = $(id);
  node.dataset.tone = toneOf(state);
  setText(node.querySelector("strong"), state === "alarm" ? "ALARM" : state);
  setText(node.querySelector("span"), detail);
  node.dataset.state = state;
  node.title = detail;
}

// `late` says that the service owes an answer or a heartbeat. That takes the green away, and leaves an alarm standing.
function statusTile(id, message, late, describe) {
  if (!message) tile(id, "starting", "nothing heard yet");
  else if (message.age_s > SILENT_S) tile(id, "unavailable", `silent for ${Math.floor(message.age_s)} s`);
  else if (late && toneOf(message.state) === "good") tile(id, "unavailable", "its service is not answering");
  else tile(id, message.state, describe(message) || message.problem);
}

function tileOf({ name }) {
  if (!$(`#${name}.tile`)) {
    const title = element("h2", name[0].toUpperCase() + name.slice(1));
    $("#car").before(Object.assign(element("div", title, element("strong"), element("span")), { id: name, className: "tile" }));
  }
  return `#${name}.tile`;
}

function drawTiles({ monitors, topics, late }) {
  const frame = topics["camera.frame"], command = topics["control.command"];
  const unchecked = topics["ood.verdict"]?.unchecked.includes("frozen") ? "no speed, so frozen is not checked" : "";
  for (const monitor of monitors) {
    const note = monitor.name === "scene" ? unchecked : "";
    statusTile(tileOf(monitor), topics[monitor.topic], late.includes(monitor.service),
      (alarm) => alarm.reasons.join(", ") || alarm.problem || note);
  }
  statusTile("#health", topics["alarm.health"], late.includes("health"), (alarm) => [
    ...alarm.dead.map((name) => `${name} is dead`), ...alarm.stale.map((name) => `${name} is stale`),
    ...alarm.over_budget.map((name) => `${name} is over budget`),
    ...Object.entries(alarm.problems).map(([name, problem]) => `${name}: ${problem}`),
  ].join("; "));
  const speed = frame?.speed_mps == null ? "" : `${(3.6 * frame.speed_mps).toFixed(0)} km/h`;
  if (frame && !frame.steerable) tile("#car", "off", "drivewatch only watches");
  else statusTile("#car", command && { ...command, state: command.mode }, late.includes("supervisor"),
    () => [speed, command.cause].filter(Boolean).join(", "));
  setText($("#clock"), frame ? `${frame.source} · ${frame.time.toFixed(1)} s · frame ${frame.frame}` : "");
}

function drawGrid(pen, verdict) {
  pen.fillStyle = colour("bad");
  verdict.grid.forEach((cells, row) => cells.forEach((unfamiliarity, column) => {
    const width = pen.canvas.width / cells.length, height = pen.canvas.height / verdict.grid.length;
    pen.globalAlpha = GRID_OPACITY * Math.min(1, Math.max(0, unfamiliarity));
    pen.fillRect(column * width + 1, row * height + 1, width - 2, height - 2);
  }));
  pen.globalAlpha = 1;
}

async function drawCamera({ topics, jpeg, boxed, gridded }) {
  const age = topics["camera.frame"]?.age_s, stale = !(age < FRAME_STALE_S);
  $("#camera").classList.toggle("stale", stale);
  const verdict = topics["ood.verdict"], frozen = verdict?.reasons.includes("frozen") && gridded;
  const standing = frozen ? `Frozen: the same picture for ${verdict.unchanged_m.toFixed(1)} m of driving` : "";
  setText($("#camera p mark"), !stale ? standing : jpeg ? `No frame for ${age.toFixed(0)} s` : "Waiting for the first frame");
  if (!jpeg) return;
  const image = new Image(), canvas = $("#camera canvas"), pen = canvas.getContext("2d");
  image.src = `data:image/jpeg;base64,${jpeg}`;
  try {
    await image.decode();
  } catch {
    $("#camera").classList.add("stale");
    return setText($("#camera p mark"), "This frame cannot be read");
  }
  const scale = 960 / image.width;
  [canvas.width, canvas.height] = [960, image.height * scale];
  pen.drawImage(image, 0, 0, canvas.width, canvas.height);
  if (gridded) drawGrid(pen, verdict);
  if (!boxed) return;
  const { boxes, misses } = topics["objects.verdict"];
  pen.font = "bold 15px system-ui";
  pen.lineWidth = 2.5;
  for (const box of [...boxes, ...misses]) {
    const [left, top, right, bottom] = [box.left, box.top, box.right, box.bottom].map((edge) => edge * scale);
    const text = box.cause ? "miss" : box.no_object ? "false" : box.doubt.toFixed(2);
    const ink = colour(box.cause ? "bad" : box.flagged ? "warn" : "good");
    pen.strokeStyle = pen.fillStyle = ink;
    pen.strokeRect(left, top, right - left, bottom - top);
    pen.fillRect(left - 1, top - 18, pen.measureText(text).width + 8, 18);
    pen.fillStyle = colour("ground");
    pen.fillText(text, left + 3, top - 4);
  }
}

let steeringChannels = {};
function drawEvidence({ topics, history }) {
  const scene = topics["ood.verdict"], steering = topics["steering.verdict"];
  $("#evidence").classList.toggle("stale", !(scene?.age_s < FRAME_STALE_S && scene.detector));
  if (!scene?.detector) return;
  const channelsOf = (evidence, points = [], prefix = "") => Object.entries(evidence).map(([name, now]) => ({
    name, history: points, threshold: now.threshold, bad: now.cusum > now.threshold,
    caption: `${prefix}${name} · p ${now.p_value < 0.001 ? now.p_value.toExponential(0) : now.p_value.toFixed(3)}`,
  }));
  const frozen = {
    name: "frozen", history: history.scene ?? [], bad: scene.reasons.includes("frozen"),
    caption: `frozen · ${scene.unchecked.includes("frozen") ? "no speed" : `${scene.unchanged_m.toFixed(1)} m unchanged`}`,
  };
  // A steering monitor that restarts has no channels for a moment, and its plots stay where they are.
  if (Object.keys(steering?.channels ?? {}).length) steeringChannels = steering.channels;
  const channels = [
    ...channelsOf({ detector: scene.detector, ...scene.factors }, history.scene), frozen,
    ...channelsOf(steeringChannels, history.steering, "steering: "),
  ];
  drawPlots($("#plots"), channels, scene.time - PLOT_S, scene.time);
}

const serviceNames = new Set();
function drawServices({ topics, services, latencies }) {
  const health = topics["alarm.health"]?.age_s < SILENT_S ? topics["alarm.health"] : null;
  for (const name of [...Object.keys(services), ...(health?.dead ?? [])]) serviceNames.add(name);
  const names = [...serviceNames].sort();
  $("#services").replaceChildren(...names.map((name) => {
    const state = health?.dead.includes(name) ? "dead" : !(services[name]?.age_s <= SILENT_S) ? "silent"
      : health?.stale.includes(name) ? "stale" : health?.over_budget.includes(name) ? "over budget"
      : health?.problems[name] ? (health.alarm ? "in trouble" : "starting") : "running";
    const latency = ["dead", "silent"].includes(state) ? null : latencies[name];
    const figures = [latency?.p50.toFixed(1), latency?.p99.toFixed(1), latency?.budget];
    const meter = latency && Object.assign(element("meter"), {
      max: latency.budget, low: 0.7 * latency.budget, high: 0.99 * latency.budget, optimum: 0, value: latency.p99,
    });
    const row = element("tr", ...[name, state, ...figures, meter, services[name]?.dropped].map((cell) => element("td", cell ?? "")));
    row.dataset.tone = toneOf(state);
    return row;
  }));
}

let wanted = {};
function drawStreams({ streams }) {
  const bar = $("#streams");
  bar.hidden = streams.length < 2;
  if (bar.children.length !== streams.length) bar.replaceChildren(...streams.map(() => element("button")));
  streams.forEach(({ vehicle, camera, state, shown }, index) => {
    const button = bar.children[index];
    setText(button, `${vehicle}/${camera}: ${state}`);
    Object.assign(button.dataset, { tone: toneOf(state), state });
    button.ariaPressed = shown;
    button.onclick = () => wanted = { vehicle, camera };
  });
}

function drawOffline() {
  for (const { id } of document.querySelectorAll(".tile")) tile(`#${id}.tile`, "unavailable", "no connection");
  for (const button of $("#streams").children) {
    setText(button, button.textContent.replace(/\w+$/, "unavailable"));
    Object.assign(button.dataset, { tone: "warn", state: "unavailable" });
  }
  for (const id of ["#camera", "#evidence"]) $(id).classList.add("stale");
  showWorstInTitle();
}

function showWorstInTitle() {
  const states = [...document.querySelectorAll("[data-state]")].map((node) => node.dataset.state);
  const worst = WORST_FIRST.find((state) => states.includes(state)) ?? "starting";
  document.title = `${worst === "alarm" ? "ALARM" : worst} · drivewatch`;
}

// A screen reader hears of a tile once its state has changed and has stayed so, and never of counts or speeds.
const announced = new Map(), pending = new Map();
function announceChanges() {
  const news = [];
  for (const node of document.querySelectorAll(".tile")) {
    const { state } = node.dataset;
    if (pending.get(node)?.state !== state) pending.set(node, { state, since: performance.now() });
    if (announced.get(node) !== state && (state === "alarm" || performance.now() - pending.get(node).since > ANNOUNCE_AFTER_MS)) {
      announced.set(node, state);
      news.push(`${node.querySelector("h2").textContent}: ${state}${state === "alarm" ? `, ${node.title}` : ""}.`);
    }
  }
  if (news.length) $("#news").textContent = news.join(" ");
}

for (;;) {
  const outdated = setTimeout(drawOffline, CURRENT_MS);
  const state = await fetch(`state?${new URLSearchParams(wanted)}`, { signal: AbortSignal.timeout(ANSWER_MS) })
    .then((answer) => answer.json()).catch(() => null);
  clearTimeout(outdated);
  $("#offline").hidden = state !== null;
  document.body.classList.toggle("offline", state === null);
  if (state === null) {
    drawOffline();
    drawAlarms(null);
  } else for (const draw of [drawTiles, drawStreams, drawCamera, drawEvidence, drawServices, drawAlarms]) await draw(state);
  showWorstInTitle();
  announceChanges();
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
}

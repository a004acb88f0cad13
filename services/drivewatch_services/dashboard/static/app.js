// Asks for the state a few times a second and draws it. Text goes in through textContent alone.
const POLL_MS = 100, CURRENT_MS = 500, ANSWER_MS = 1200, SILENT_S = 1.4, FRAME_STALE_S = 1, PLOT_S = 20, GRID_OPACITY = 0.3;
const TONES = {
  clear: "good", driving: "good", running: "good", alarm: "bad", stopped: "bad", dead: "bad", starting: "", off: "",
};
const $ = (selector) => document.querySelector(selector);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const toneOf = (state) => TONES[state] ?? "warn";

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function tile(id, state, detail = "") {
  const node = $(id);
  node.dataset.tone = toneOf(state);
  setText(node.querySelector("strong"), state === "alarm" ? "ALARM" : state);
  setText(node.querySelector("span"), detail);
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
  if (!(verdict?.age_s < FRAME_STALE_S)) return;
  pen.fillStyle = colour("bad");
  verdict.grid.forEach((cells, row) => cells.forEach((unfamiliarity, column) => {
    const width = pen.canvas.width / cells.length, height = pen.canvas.height / verdict.grid.length;
    pen.globalAlpha = GRID_OPACITY * Math.min(1, Math.max(0, unfamiliarity));
    pen.fillRect(column * width + 1, row * height + 1, width - 2, height - 2);
  }));
  pen.globalAlpha = 1;
}

async function drawCamera({ topics, jpeg, boxed }) {
  const age = topics["camera.frame"]?.age_s, stale = !(age < FRAME_STALE_S);
  $("#camera").classList.toggle("stale", stale);
  setText($("#camera p"), !stale ? "" : jpeg ? `No frame for ${age.toFixed(0)} s` : "Waiting for the first frame");
  if (!jpeg) return;
  const image = new Image(), canvas = $("#camera canvas"), pen = canvas.getContext("2d");
  image.src = `data:image/jpeg;base64,${jpeg}`;
  try {
    await image.decode();
  } catch {
    $("#camera").classList.add("stale");
    return setText($("#camera p"), "This frame cannot be read");
  }
  const scale = 960 / image.width;
  [canvas.width, canvas.height] = [960, image.height * scale];
  pen.drawImage(image, 0, 0, canvas.width, canvas.height);
  drawGrid(pen, topics["ood.verdict"]);
  if (!boxed) return;
  const { boxes, misses } = topics["objects.verdict"];
  pen.font = "bold 15px system-ui";
  pen.lineWidth = 2.5;
  for (const box of [...boxes, ...misses]) {
    const [left, top, right, bottom] = [box.left, box.top, box.right, box.bottom].map((edge) => edge * scale);
    const text = box.cause ? "miss" : box.doubt.toFixed(2), ink = colour(box.cause ? "bad" : box.flagged ? "warn" : "good");
    pen.strokeStyle = pen.fillStyle = ink;
    pen.strokeRect(left, top, right - left, bottom - top);
    pen.fillRect(left - 1, top - 18, pen.measureText(text).width + 8, 18);
    pen.fillStyle = colour("ground");
    pen.fillText(text, left + 3, top - 4);
  }
}

function drawPlots({ topics, history }) {
  const verdict = topics["ood.verdict"];
  $("#evidence").classList.toggle("stale", !(verdict?.age_s < FRAME_STALE_S && verdict.detector));
  if (!verdict?.detector) return;
  const channels = Object.entries({ detector: verdict.detector, ...verdict.factors }), plots = $("#plots");
  if (plots.children.length !== channels.length) {
    plots.replaceChildren(...channels.map(() => element("figure", element("figcaption"), element("canvas"))));
  }
  channels.forEach(([name, now], index) => {
    const figure = plots.children[index], canvas = figure.lastChild, pen = canvas.getContext("2d");
    setText(figure.firstChild, `${name} · p ${now.p_value < 0.001 ? now.p_value.toExponential(0) : now.p_value.toFixed(3)}`);
    figure.dataset.tone = now.cusum > now.threshold ? "bad" : "";
    [canvas.width, canvas.height] = [2 * canvas.clientWidth, 2 * canvas.clientHeight];
    const points = history.filter(([, values]) => values[name]).map(([time, values]) => [time, ...values[name]]);
    const highest = 1.1 * Math.max(2.4 * now.threshold, ...points.map((point) => point[1])), lowest = -0.12 * highest;
    const line = (ink, pairs, dashes = []) => {
      pen.beginPath();
      for (const [time, value] of pairs) {
        pen.lineTo(canvas.width * (1 - (verdict.time - time) / PLOT_S), canvas.height * (highest - value) / (highest - lowest));
      }
      Object.assign(pen, { strokeStyle: colour(ink), lineWidth: 2.5 }).setLineDash(dashes);
      pen.stroke();
    };
    line("bad", [[verdict.time - PLOT_S, now.threshold], [verdict.time, now.threshold]], [6, 8]);
    line("blue", points.map(([time, martingale]) => [time, martingale]));
    line("good", points.map(([time, , cusum]) => [time, cusum]));
  });
}

function drawServices({ topics, services, latencies }) {
  const health = topics["alarm.health"]?.age_s < SILENT_S ? topics["alarm.health"] : null;
  const names = [...new Set([...Object.keys(services), ...(health?.dead ?? [])])].sort();
  $("#services").replaceChildren(...names.map((name) => {
    const state = health?.dead.includes(name) ? "dead" : services[name].age_s > SILENT_S ? "silent"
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
    button.dataset.tone = toneOf(state);
    button.ariaPressed = shown;
    button.onclick = () => wanted = { vehicle, camera };
  });
}

let listed = "";
function drawAlarms({ alarms, streams }) {
  if (listed === (listed = JSON.stringify(alarms))) return;
  $("#alarms").replaceChildren(...alarms.map((alarm) => {
    const open = alarm.end_s === null, from = alarm.start_s.toFixed(1);
    const image = Object.assign(element("img"), { src: `alarms/${alarm.number}.jpg?${from}`, alt: "The frame where it began" });
    const when = open ? `since ${from} s` : `${from} to ${alarm.end_s.toFixed(1)} s`;
    const where = streams.length > 1 ? `${alarm.vehicle}/${alarm.camera}, ` : "";
    const item = element("li", image, element("div", element("strong", alarm.reasons.join(", ")), `${where}${alarm.monitor}, ${when}`));
    item.dataset.tone = open ? "bad" : "";
    return item;
  }));
}

function drawOffline() {
  for (const { id } of document.querySelectorAll(".tile")) tile(`#${id}.tile`, "unavailable", "no connection");
  $("#streams").replaceChildren();
  for (const id of ["#camera", "#evidence"]) $(id).classList.add("stale");
}

for (;;) {
  const outdated = setTimeout(drawOffline, CURRENT_MS);
  const state = await fetch(`state?${new URLSearchParams(wanted)}`, { signal: AbortSignal.timeout(ANSWER_MS) })
    .then((answer) => answer.json()).catch(() => null);
  clearTimeout(outdated);
  $("#offline").hidden = state !== null;
  document.body.classList.toggle("offline", state === null);
  if (state === null) drawOffline();
  else for (const draw of [drawTiles, drawStreams, drawCamera, drawPlots, drawServices, drawAlarms]) await draw(state);
  document.title = `${$("#scene strong").textContent} · drivewatch`;
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
}

"use strict";
const byId = (id) => document.getElementById(id);
const colour = (name) => getComputedStyle(document.body).getPropertyValue("--" + name);
const data = JSON.parse(byId("spikes").textContent);
const arrays = Object.create(null);
const LEFT = 300, TOP = 8, GAP = 14, BOTTOM = 36, LEAST_OUTPUT = 130, BAND = 26, MOST_BANDS = 420;
// The spikes that can be clicked, as [x, y, neuron].
let clickable = [];

for (const link of document.querySelectorAll("a.save")) {
  link.href = link.closest("figure").querySelector("img").src;
}

async function unpack({ bytes, data: text }) {
  const binary = atob(text), packed = new Uint8Array(binary.length);
  for (let i = 0; i < packed.length; i++) packed[i] = binary.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const Type = { 1: Uint8Array, 2: Uint16Array, 4: Uint32Array }[bytes];
  return new Type(await new Response(stream).arrayBuffer());
}

// One band for each incoming edge: its label, its spike steps, and which of them the neuron hears.
function bands(node, neuron) {
  return data.projections.flatMap(({ name, span, diagonals }, k) => {
    const starts = arrays["starts" + k], found = [];
    for (let edge = starts[node]; edge < starts[node + 1]; edge++) {
      const source = arrays["source" + k][edge], filter = arrays["filter" + k][edge];
      const shifts = arrays["shifts" + k].subarray(filter * diagonals, (filter + 1) * diagonals);
      const count = data.relations.length, arrow = filter < count ? " → " : " ← ";
      const neighbour = () => data.relations[filter % count] + arrow + data.names[arrays["owners" + k][source]];
      found.push({
        label: name === "neighbours" ? neighbour() : name,
        steps: arrays["sent" + k].subarray(source * span, (source + 1) * span),
        heard: new Set(Array.from(shifts, (shift) => (neuron + shift) % span)),
      });
    }
    return found;
  });
}

// The name that shares the most pairs of letters with what was typed.
function closest(typed) {
  const pairs = (text) => new Set([...` ${text.toLowerCase()} `].map((c, i, all) => c + all[i + 1]).slice(0, -1));
  const wanted = pairs(typed);
  let best = [0, null];
  for (const name of data.names.slice(0, data.shown)) {
    const own = pairs(name), shared = [...own].filter((pair) => wanted.has(pair)).length;
    if (shared / (own.size + wanted.size) > best[0]) best = [shared / (own.size + wanted.size), name];
  }
  return best[1];
}

function refuse(...message) {
  byId("raster").hidden = true;
  byId("verdict").replaceChildren(...message);
}

function refuseEntity(typed) {
  const guess = closest(typed), missing = `This page has no entity “${typed}”.`;
  if (guess === null) return refuse(missing);
  const button = Object.assign(document.createElement("button"), { textContent: guess });
  button.onclick = () => ((byId("entity").value = guess), draw());
  refuse(missing + " Did you mean ", button, "?");
}

function draw() {
  const name = byId("entity").value, node = data.names.indexOf(name), neuron = +byId("neuron").value;
  if (node < 0 || node >= data.shown) return refuseEntity(name);
  if (!Number.isInteger(neuron) || neuron < 0 || neuron >= data.width) {
    return refuse(`An entity has neurons 0 to ${data.width - 1}.`);
  }
  const fired = arrays.fired.subarray(node * data.width, (node + 1) * data.width);
  const inputs = bands(node, neuron), marked = paint(fired, inputs, neuron);
  const causal = marked.filter((mark) => mark[2]).length;
  const when = fired[neuron] ? "fires at step " + (fired[neuron] - 1) : "stays silent";
  byId("verdict").textContent = `Neuron ${neuron} of ${name} ${when}; ${causal} of ${marked.length} inputs are causal.`;
}

// Returns the chosen neuron's inputs, as [step, y, whether causal].
function paint(fired, inputs, neuron) {
  const canvas = byId("raster"), pen = canvas.getContext("2d");
  // Rows of a few pixels each, so that a click can tell two neurons apart.
  const row = Math.max(data.width > 128 ? 2 : 3, LEAST_OUTPUT / data.width), top = TOP + row * data.width + GAP;
  const bandHeight = Math.min(BAND, MOST_BANDS / inputs.length), height = top + bandHeight * inputs.length + BOTTOM;
  canvas.hidden = false;
  canvas.style.height = height + "px";
  const width = canvas.clientWidth, left = Math.min(LEFT, width / 2.5);
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";
  // Steps are stored plus one, with zero for silence.
  const x = (stored) => left + ((stored - 0.5) / data.steps) * (width - left - 8);
  const colours = Object.fromEntries(["fired", "causal", "late", "other"].map((n) => [n, colour(n)]));
  const dot = (at, y, radius, name) => {
    pen.fillStyle = colours[name];
    pen.beginPath();
    pen.arc(at, y, radius, 0, 7);
    pen.fill();
  };
  const write = (text, at, y, align) => {
    while (align === "right" && pen.measureText(text).width > left - 10) text = "…" + text.slice(2);
    pen.fillStyle = "#5b6572";
    pen.textAlign = align;
    pen.fillText(text, at, y);
  };
  const marked = [];
  inputs.forEach(({ label, steps, heard }, k) => {
    const y = (i) => top + (k + (i + 0.5) / steps.length) * bandHeight;
    pen.fillStyle = k % 2 ? "white" : "#f3f5f8";
    pen.fillRect(left, top + k * bandHeight, width - left, bandHeight);
    if (bandHeight > 11) write(label, left - 8, top + (k + 0.5) * bandHeight, "right");
    steps.forEach((step, i) => {
      if (step && heard.has(i)) marked.push([step, y(i), !fired[neuron] || step < fired[neuron]]);
      else if (step) dot(x(step), y(i), 1.3, "other");
    });
  });
  for (const [step, y, causal] of marked) dot(x(step), y, 3.2, causal ? "causal" : "late");
  clickable = Array.from(fired, (step, i) => [x(step), TOP + (i + 0.5) * row, i]).filter(([, , i]) => fired[i]);
  for (const [at, y, i] of clickable) dot(at, y, i === neuron ? 5 : 1.8, "fired");
  if (fired[neuron]) pen.fillRect(x(fired[neuron]) - 0.5, TOP, 1, height - BOTTOM - TOP);
  write("layer " + data.layer, left - 8, top / 2, "right");
  for (let step = 0; step < data.steps; step += 5 * Math.ceil((7 * data.steps) / (width - left))) {
    write(String(step), x(step + 1), height - BOTTOM + 10, "center");
  }
  write("time step", (left + width) / 2, height - 8, "center");
  return marked;
}

function choose({ clientX, clientY }) {
  const corner = byId("raster").getBoundingClientRect();
  const away = ([x, y]) => Math.hypot(corner.left + x - clientX, corner.top + y - clientY);
  const [nearest] = clickable.filter((spike) => away(spike) < 20).sort((a, b) => away(a) - away(b));
  if (!nearest) return;
  byId("neuron").value = nearest[2];
  draw();
}

function suggest() {
  const typed = byId("entity").value.toLowerCase(), names = data.names.slice(0, data.shown);
  const matches = names.filter((name) => name.toLowerCase().includes(typed)).slice(0, 100);
  byId("entities").replaceChildren(...matches.map((name) => new Option(name, name)));
}

async function start() {
  for (const [name, packed] of Object.entries(data.arrays)) arrays[name] = await unpack(packed);
  suggest();
  byId("entity").value = data.first;
  byId("entity").addEventListener("input", () => (suggest(), draw()));
  byId("neuron").addEventListener("input", draw);
  byId("raster").addEventListener("pointerup", choose);
  addEventListener("resize", draw);
  draw();
}

if (data) start();

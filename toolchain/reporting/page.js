"use strict";
const byId = (id) => document.getElementById(id);
const colour = (name) => getComputedStyle(document.body).getPropertyValue("--" + name);
const data = JSON.parse(byId("spikes").textContent);
const arrays = Object.create(null);
const LEFT = 300, TOP = 8, OUTPUT_HEIGHT = 130, GAP = 14, BOTTOM = 36;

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
  return data.projections.flatMap(({ name, offset, span, diagonals }, k) => {
    const starts = arrays["starts" + k], found = [];
    for (let edge = starts[node]; edge < starts[node + 1]; edge++) {
      const source = arrays["source" + k][edge], filter = arrays["filter" + k][edge];
      const begin = source * data.sentWidth + offset, count = data.relations.length;
      const shifts = arrays["shifts" + k].subarray(filter * diagonals, (filter + 1) * diagonals);
      const relation = shorten(data.relations[filter % count]) + (filter < count ? " → " : " ← ");
      found.push({
        label: name === "neighbours" ? relation + shorten(data.names[arrays.owners[source]]) : name,
        steps: arrays.sent.subarray(begin, begin + span),
        heard: new Set(Array.from(shifts, (shift) => (neuron + shift) % span)),
      });
    }
    return found;
  });
}

const shorten = (name) => (name.length > 22 ? "…" + name.slice(-21) : name);

function draw() {
  const node = data.names.indexOf(byId("entity").value);
  if (node < 0 || node >= data.shown) {
    byId("verdict").textContent = "Choose an entity from the list.";
    return;
  }
  const canvas = byId("raster"), pen = canvas.getContext("2d");
  const width = canvas.clientWidth, height = canvas.clientHeight, left = Math.min(LEFT, width / 2.5);
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";
  // Steps are stored plus one, with zero for silence.
  const x = (stored) => left + ((stored - 0.5) / data.steps) * (width - left - 8);
  const dot = (stored, y, radius, name) => {
    pen.fillStyle = colours[name];
    pen.beginPath();
    pen.arc(x(stored), y, radius, 0, 7);
    pen.fill();
  };
  const write = (text, at, y, align) => {
    pen.fillStyle = "#5b6572";
    pen.textAlign = align;
    pen.fillText(text, at, y, align === "right" ? left - 12 : width);
  };
  const colours = Object.fromEntries(["fired", "causal", "late", "other"].map((n) => [n, colour(n)]));
  const neuron = Math.min(Math.max(Math.trunc(+byId("neuron").value) || 0, 0), data.width - 1);
  const fired = arrays.fired.subarray(node * data.width, (node + 1) * data.width);
  const inputs = bands(node, neuron), top = TOP + OUTPUT_HEIGHT + GAP;
  const bandHeight = (height - BOTTOM - top) / inputs.length, marked = [];

  inputs.forEach(({ label, steps, heard }, k) => {
    const y = (i) => top + (k + (i + 0.5) / steps.length) * bandHeight;
    pen.fillStyle = k % 2 ? "white" : "#f3f5f8";
    pen.fillRect(left, top + k * bandHeight, width - left, bandHeight);
    if (bandHeight > 11) write(label, left - 8, top + (k + 0.5) * bandHeight, "right");
    steps.forEach((step, i) => {
      if (step && heard.has(i)) marked.push([step, y(i), !fired[neuron] || step < fired[neuron]]);
      else if (step) dot(step, y(i), 1.3, "other");
    });
  });
  for (const [step, y, causal] of marked) dot(step, y, 3.2, causal ? "causal" : "late");
  fired.forEach((step, i) => step && dot(step, TOP + (i / data.width) * OUTPUT_HEIGHT, i === neuron ? 5 : 1.8, "fired"));
  pen.fillStyle = colours.fired;
  if (fired[neuron]) pen.fillRect(x(fired[neuron]) - 0.5, TOP, 1, height - BOTTOM - TOP);
  write("layer " + data.layer, left - 8, TOP + OUTPUT_HEIGHT / 2, "right");
  for (let step = 0; step < data.steps; step += 5 * Math.ceil(data.steps / 64)) {
    write(step, x(step + 1), height - BOTTOM + 10, "center");
  }
  write("time step", (left + width) / 2, height - 8, "center");
  const causal = marked.filter((mark) => mark[2]).length;
  const when = fired[neuron] ? "Fires at step " + (fired[neuron] - 1) : "Stays silent";
  byId("verdict").textContent = `${when}; ${causal} of ${marked.length} inputs are causal.`;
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
  byId("raster").addEventListener("click", ({ offsetY }) => {
    if (offsetY > TOP + OUTPUT_HEIGHT) return;
    byId("neuron").value = Math.round(Math.max(offsetY - TOP, 0) / OUTPUT_HEIGHT * (data.width - 1));
    draw();
  });
  addEventListener("resize", draw);
  draw();
}

if (data) start();

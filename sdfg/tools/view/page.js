// The user's text enters the page only as text nodes, or through Graphviz, which escapes it.
"use strict";

const getElement = (id) => document.getElementById(id);
const data = JSON.parse(getElement("data").textContent);
const state = { loop: null, file: null, region: null, part: "svg" };

function createElement(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function createSvgElement(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function decompressJson(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function markCurrentButton(parent, isCurrent) {
  for (const button of parent.querySelectorAll("button")) button.ariaCurrent = isCurrent(button) ? "true" : null;
}

const formatLocation = (loop) => `${loop.file}:${loop.line}`;
const createLoopButton = (loop, ...content) =>
  createElement("button", { className: loop.status.replace(" ", "-"), onclick: () => selectLoop(loop) }, ...content);

// The loop list and the source pane.

function filterLoopList() {
  const terms = getElement("filter").value.toLowerCase().split(/\s+/);
  for (const loop of data.loops) {
    const text = `${formatLocation(loop)} ${loop.function} ${loop.details.join(" ")}`.toLowerCase();
    const hasStatus = ["", loop.status].includes(getElement("status").value);
    loop.item.hidden = !(hasStatus && terms.every((term) => text.includes(term)));
  }
}

function createSourceRows(file, text) {
  if (text === null) return [createElement("p", {}, `${file} was not found. Pass its directory with --sources.`)];
  const loopsByLine = Map.groupBy(
    data.loops.filter((loop) => loop.file === file),
    (loop) => loop.line,
  );
  return text.split("\n").flatMap((line, index) => {
    const row = createElement("div", { className: "code" }, line);
    row.dataset.line = index + 1;
    return [...(loopsByLine.get(index + 1) ?? []).map((loop) => createLoopButton(loop, loop.summary)), row];
  });
}

async function showSource(loop) {
  const source = getElement("source");
  if (state.file !== loop.file) {
    const text = data.sources[loop.file] ? await decompressJson(data.sources[loop.file]) : null;
    if (state.loop !== loop) return;
    state.file = loop.file;
    source.replaceChildren();
    for (const row of createSourceRows(loop.file, text)) source.append(row);
  }
  source.querySelector(".selected")?.classList.remove("selected");
  const row = source.querySelector(`[data-line="${loop.line}"]`);
  row?.classList.add("selected");
  const [rowBounds, paneBounds] = [row ?? source, source].map((node) => node.getBoundingClientRect());
  if (rowBounds.top < paneBounds.top + 40 || rowBounds.bottom > paneBounds.bottom - 80)
    source.scrollTop += rowBounds.top - paneBounds.top - paneBounds.height / 3;
}

async function selectLoop(loop) {
  state.loop = loop;
  history.replaceState(null, "", `#${data.loops.indexOf(loop)}`);
  markCurrentButton(getElement("list"), (button) => button === loop.item);
  loop.item.scrollIntoView({ block: "nearest" });
  getElement("report").replaceChildren(
    createElement("h2", {}, `${formatLocation(loop)} in ${loop.function}`),
    createElement("ul", {}, ...loop.details.map((line) => createElement("li", {}, line))),
  );
  const targets = loop.regions.map(
    (index) => new Option(data.regions[index].isOffloaded ? "on the device" : "on the CPU", index),
  );
  getElement("target").replaceChildren(...targets);
  getElement("target").hidden = targets.length < 2;
  await Promise.all([showSource(loop), selectRegion()]);
}

// The IR of a region after each pass.

async function selectRegion() {
  const regionIndex = getElement("target").value;
  const region = regionIndex === "" ? null : await decompressJson(data.regions[regionIndex].packed);
  if (getElement("target").value !== regionIndex) return;
  state.region = region;
  getElement("region").hidden = !region;
  if (!region) return;
  const options = region.stages.map((stage, index) =>
    createElement("option", { value: index, disabled: !stage.text }, stage.pass + (stage.text ? "" : " (no change)")),
  );
  getElement("pass").replaceChildren(createElement("option", { value: "all" }, "all passes"), ...options);
  showStages();
}

function showStages() {
  const { stages, code } = state.region;
  const createPane = (title, stage) => {
    const content =
      state.part === "svg" ? createElement("div", { innerHTML: stage.svg }) : createElement("pre", {}, stage.text);
    return createElement("div", {}, createElement("h3", {}, title), content);
  };
  markCurrentButton(getElement("parts"), (button) => button.dataset.part === state.part);
  getElement("stepper").hidden = state.part === "code";
  getElement("stages").classList.toggle("fitted", getElement("fit").checked);
  const passIndex = getElement("pass").value;
  const hasText = (stage) => stage.text;
  let panes;
  if (state.part === "code") {
    panes = [createElement("div", {}, createElement("pre", {}, code))];
  } else if (passIndex === "all") {
    panes = [createPane("As lifted", stages[0]), createPane("After all passes", stages.findLast(hasText))];
  } else {
    const previousStage = stages.slice(0, Number(passIndex)).findLast(hasText);
    panes = [
      ...(previousStage ? [createPane(`Before ${stages[passIndex].pass}`, previousStage)] : []),
      createPane(`After ${stages[passIndex].pass}`, stages[passIndex]),
    ];
  }
  getElement("stages").replaceChildren(...panes);
}

// Toggle between the fitted and the full size of the clicked SVG, and center the clicked point.
function toggleZoom({ target, clientX, clientY }) {
  const svg = target.closest("svg");
  if (!svg) return;
  const previousBounds = svg.getBoundingClientRect();
  getElement("stages").classList.toggle("fitted", (getElement("fit").checked = !getElement("fit").checked));
  const pane = svg.parentElement.parentElement;
  const scale = svg.getBoundingClientRect().width / previousBounds.width;
  pane.scrollTo(
    (clientX - previousBounds.left) * scale - pane.clientWidth / 2,
    (clientY - previousBounds.top) * scale - pane.clientHeight / 2,
  );
}

function selectAdjacentPass(offset) {
  const options = [...getElement("pass").options].filter((option) => !option.disabled);
  options.at((options.findIndex((option) => option.selected) + offset) % options.length).selected = true;
  showStages();
}

// The roofline.

function createRooflinePlot({ limits, regions, seconds }) {
  const points = regions.filter((region) => region.gflops > 0 && region.gbytes > 0 && !region.isOffloaded);
  const getIntensity = (region) => region.gflops / region.gbytes;
  const ridge = limits.gflops / limits.gbytes;
  const getExponentRange = (values) => [
    Math.floor(Math.log10(Math.min(...values))),
    Math.ceil(Math.log10(Math.max(...values))),
  ];
  const [left, right] = getExponentRange([ridge / 20, ridge * 3, ...points.map(getIntensity)]);
  const [bottom, top] = getExponentRange([
    limits.gbytes * 10 ** left,
    limits.gflops * 1.3,
    ...points.map((region) => region.gflops),
  ]);
  const scaleX = (value) => 64 + (700 * (Math.log10(value) - left)) / (right - left);
  const scaleY = (value) => 400 - (380 * (Math.log10(value) - bottom)) / (top - bottom);
  const createLabel = (labelX, labelY, anchor, content) =>
    createSvgElement("text", { x: labelX, y: labelY, "text-anchor": anchor }, content);
  const plot = createSvgElement("svg", { viewBox: "0 0 860 450", role: "img", "aria-label": "Roofline" });
  for (let exponent = left; exponent <= right; exponent++) {
    const position = scaleX(10 ** exponent);
    plot.append(
      createSvgElement("path", { class: "grid", d: `M${position} 20V400` }),
      createLabel(position, 418, "middle", `${Number(`1e${exponent}`)}`),
    );
  }
  for (let exponent = bottom; exponent <= top; exponent++) {
    const position = scaleY(10 ** exponent);
    plot.append(
      createSvgElement("path", { class: "grid", d: `M64 ${position}H764` }),
      createLabel(56, position + 4, "end", `${Number(`1e${exponent}`)}`),
    );
  }
  plot.append(
    createSvgElement("path", {
      class: "roof",
      d: `M64 ${scaleY(limits.gbytes * 10 ** left)}L${scaleX(ridge)} ${scaleY(limits.gflops)}H764`,
    }),
    createLabel(
      764,
      scaleY(limits.gflops) - 8,
      "end",
      `${limits.gflops.toFixed(1)} GFLOP/s and ${limits.gbytes.toFixed(1)} GB/s, on ${limits.threads} threads`,
    ),
    createLabel(414, 442, "middle", "operations per byte"),
    createLabel(4, 11, "start", "GFLOP/s"),
  );
  const labels = [];
  for (const region of points) {
    const [cx, cy, r] = [
      scaleX(getIntensity(region)),
      scaleY(region.gflops),
      4 + 10 * Math.sqrt(Math.min(region.seconds / seconds, 1)),
    ];
    const dot = createSvgElement("circle", { cx, cy, r }, createSvgElement("title", {}, region.region));
    const loop = data.loops.find((other) => formatLocation(other) === region.region);
    if (loop) dot.onclick = () => (showView("loops"), selectLoop(loop));
    plot.append(dot);
    if (labels.some(([labelX, labelY]) => Math.abs(labelX - cx) < 130 && Math.abs(labelY - cy) < 14)) continue;
    labels.push([cx, cy]);
    plot.append(createLabel(cx + r + 4, cy + 4, "start", region.region));
  }
  return plot;
}

function createProfileTable({ regions }) {
  const createRow = (tag, cells) => createElement("tr", {}, ...cells.map((cell) => createElement(tag, {}, cell)));
  const formatRate = (value) => (value ? value.toFixed(1) : "");
  const formatFailures = (region) =>
    Object.entries(region.failed_guards)
      .map(([guard, count]) => `${count} × ${guard}`)
      .join("; ");
  return createElement(
    "table",
    {},
    createRow("th", ["region", "seconds", "runs", "GFLOP/s", "GB/s", "failed guards"]),
    ...regions.map((region) =>
      createRow("td", [
        region.region,
        region.seconds.toFixed(3),
        region.runs,
        formatRate(region.gflops),
        formatRate(region.gbytes),
        formatFailures(region),
      ]),
    ),
  );
}

// The views.

async function showView(name) {
  markCurrentButton(getElement("views"), (button) => button.dataset.view === name);
  for (const view of document.querySelectorAll("main")) view.hidden = view.id !== name;
  if (getElement(name).hasChildNodes()) return;
  if (name === "calls") {
    getElement(name).innerHTML = await decompressJson(data.calls);
  } else if (data.profile) {
    const hint =
      "A point's size shows its region's run time. A region above the bandwidth roof reads its data from cache.";
    getElement(name).append(
      createRooflinePlot(data.profile),
      createElement("p", {}, hint),
      createProfileTable(data.profile),
    );
  } else {
    getElement(name).append(
      "No profile was given. Record one with `sdfg profile -o FILE -- ./program`, and pass it with --profile.",
    );
  }
}

for (const loop of data.loops) {
  loop.item = createLoopButton(
    loop,
    `${formatLocation(loop)} ${loop.function}`,
    createElement("small", {}, loop.summary),
  );
  loop.item.title = `${formatLocation(loop)}: ${loop.summary}`;
  getElement("list").append(loop.item);
}
const loopsByStatus = Map.groupBy(data.loops, (loop) => loop.status);
getElement("totals").textContent = [
  `${data.loops.length} loops`,
  ...[...loopsByStatus].map(([status, loops]) => `${loops.length} ${status}`),
].join(" · ");
getElement("filter").oninput = getElement("status").onchange = filterLoopList;
getElement("target").onchange = selectRegion;
getElement("pass").onchange = getElement("fit").onchange = showStages;
getElement("stages").onclick = toggleZoom;
getElement("previous-pass").onclick = () => selectAdjacentPass(-1);
getElement("next-pass").onclick = () => selectAdjacentPass(1);
for (const button of getElement("views").children) button.onclick = () => showView(button.dataset.view);
for (const button of getElement("parts").querySelectorAll("button"))
  button.onclick = () => ((state.part = button.dataset.part), showStages());
showView("loops");
const initialLoop =
  (location.hash && data.loops[location.hash.slice(1)]) ||
  data.loops.find((loop) => loop.regions.length) ||
  data.loops[0];
if (initialLoop) selectLoop(initialLoop);

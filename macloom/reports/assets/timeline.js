// The units' tracks and the memory map: two canvases over one span of cycles, which zoom and pan together.

const BOUND_COLOURS = {
  MACs: "#2aa889",
  "output unit": "#4a7be0",
  "weight decoder": "#8c6be0",
  "axi0 bandwidth": "#3db4d6",
  "axi0 latency": "#9ad3e3",
  "axi1 bandwidth": "#f0923a",
  "axi1 latency": "#e3c04b",
  "DMA wait": "#d9558a",
  "command fetch": "#a9795a",
  "kernel wait": "#8a94a6",
  "input path": "#6f8f3a",
};
const boundColour = (bound) => BOUND_COLOURS[bound] ?? PALETTE.at(-1);
const layerNumber = (layer) => layer.positions[0] ?? layer.index;
const layerLabel = (layer) => `#${layerNumber(layer)} ${layer.op} ${layer.name}`;

function timelineCard() {
  const GUTTER = 104,
    RULER = 20,
    ROW = 25,
    MAP_HEIGHT = 170,
    CLOSEST = 20;
  const tracks = Object.entries(data.tracks),
    memories = Object.entries(data.memories);
  const view = { start: 0, end: data.cycles };
  let memory = memories[0]?.[1];

  const units = surface("Timeline of the units", RULER + ROW * tracks.length, drawUnits);
  const map = surface("Memory over time", MAP_HEIGHT, drawMemory);
  const span = quiet();
  span.id = "span";
  const plotWidth = () => units.canvas.clientWidth - GUTTER;
  const x = (cycle) => GUTTER + ((cycle - view.start) / (view.end - view.start)) * plotWidth();
  const cycleAt = (offset) => view.start + ((offset - GUTTER) / plotWidth()) * (view.end - view.start);

  function show(start, end) {
    const length = Math.min(Math.max(end - start, CLOSEST), data.cycles);
    view.start = Math.min(Math.max((start + end - length) / 2, 0), data.cycles - length);
    view.end = view.start + length;
    span.textContent = `cycles ${whole(view.start)} to ${whole(view.end)}`;
    units.paint();
    if (memory) map.paint();
  }

  function zoom(factor, about = (view.start + view.end) / 2) {
    factor = Math.max(factor, CLOSEST / (view.end - view.start));
    show(about + (view.start - about) * factor, about + (view.end - about) * factor);
  }

  function surface(label, height, draw) {
    let boxes = [],
      grabbed = null;
    const canvas = html("canvas", {
      style: `height:${height}px`,
      role: "img",
      "aria-label": label,
      wheel: (event) => {
        event.preventDefault();
        zoom(Math.exp(event.deltaY * (event.deltaMode ? 0.06 : 0.002)), cycleAt(event.offsetX));
      },
      pointerdown: (event) => {
        canvas.setPointerCapture(event.pointerId);
        grabbed = cycleAt(event.offsetX);
      },
      lostpointercapture: () => (grabbed = null),
      pointerleave: (event) => showTip(event),
      pointermove: (event) => {
        const { offsetX, offsetY } = event;
        if (grabbed !== null)
          show(view.start + grabbed - cycleAt(offsetX), view.end + grabbed - cycleAt(offsetX));
        const under = (box) =>
          offsetX >= box.left - 1 && offsetX <= box.right + 1 && offsetY >= box.top && offsetY <= box.bottom;
        showTip(event, boxes.findLast(under)?.describe());
      },
      dblclick: () => show(0, data.cycles),
    });

    function paint() {
      const pen = canvas.getContext("2d"),
        origin = x(0),
        scale = x(1) - origin,
        width = canvas.clientWidth;
      [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
      pen.scale(devicePixelRatio, devicePixelRatio);
      Object.assign(pen, { font: `11.5px ${getComputedStyle(main).fontFamily}`, textBaseline: "middle" });
      boxes = [];
      const text = (words, left, middle, colour = themed("quiet"), textAlign = "left") =>
        Object.assign(pen, { fillStyle: colour, globalAlpha: 1, textAlign }).fillText(words, left, middle);
      const box = (start, end, top, bottom, colour, globalAlpha, describe) => {
        if (end < view.start || start > view.end) return null;
        const left = Math.max(origin + start * scale, GUTTER),
          right = Math.min(origin + end * scale, width);
        Object.assign(pen, { fillStyle: colour, globalAlpha });
        pen.fillRect(
          left,
          top,
          Math.max(right - left - (right - left > 4), 0.7),
          Math.max(bottom - top, 0.7),
        );
        if (describe) boxes.push({ left, right, top, bottom, describe });
        return { left, right };
      };
      draw({ pen, text, box, width });
    }
    return { canvas, paint };
  }

  function drawUnits({ pen, text, box, width }) {
    for (const mark of ticks(view.start, view.end, width / 110, 1)) {
      box(mark, mark, RULER - 4, RULER + ROW * tracks.length, themed("line"), 1);
      if (x(mark) < width - 30) text(whole(mark), x(mark), 8, undefined, "center");
    }
    tracks.forEach(([name, slices], row) => {
      const top = RULER + row * ROW + 2,
        bottom = top + ROW - 4;
      text(name, 0, (top + bottom) / 2);
      for (const [start, end, busy, index, what] of slices) {
        const layer = data.layers[index],
          colour = boundColour(layer.bound);
        const describe = () =>
          `${layerLabel(layer)}\n${row ? what : `bound by ${what}`}\n` +
          `cycles ${whole(start)} to ${whole(end)}${row ? `, busy for ${whole(busy)}` : ""}`;
        const drawn = box(start, end, top, bottom, colour, 0.22, describe);
        if (!drawn) continue;
        box(start, end, bottom - (bottom - top) * Math.min(busy / (end - start || 1), 1), bottom, colour, 1);
        const fits = (words) => pen.measureText(words).width + 8 < drawn.right - drawn.left;
        const label = !row && [`${layerNumber(layer)} ${layer.op}`, `${layerNumber(layer)}`].find(fits);
        if (label) text(label, drawn.left + 4, (top + bottom) / 2 + 1, "#fff");
      }
    });
    for (const [cycle, labels] of Map.groupBy(data.hosts, ([at]) => at)) {
      const describe = () => ["On the host, not timed:", ...labels.map(([, label]) => label)].join("\n");
      const pixel = (view.end - view.start) / plotWidth();
      box(
        cycle - 1.5 * pixel,
        cycle + 1.5 * pixel,
        RULER - 4,
        RULER + ROW * tracks.length,
        themed("ink"),
        1,
        describe,
      );
    }
  }

  function drawMemory({ pen, text, box }) {
    const y = (address) => MAP_HEIGHT - 7 - (address / memory.size) * (MAP_HEIGHT - 14);
    for (const mark of ticks(0, memory.size / 1024, 5)) {
      box(view.start, view.end, y(mark * 1024), y(mark * 1024) + 1, themed("line"), 1);
      text(`${figure(mark)} KiB`, GUTTER - 10, y(mark * 1024), undefined, "right");
    }
    for (const [start, end, low, high, index] of memory.blocks) {
      const layer = data.layers[index];
      const describe = () =>
        `${layer ? `written for ${layerLabel(layer)}` : "written by the host"}\n` +
        `bytes ${whole(low)} to ${whole(high)}\nneeded from cycle ${whole(start)} to ${whole(end)}`;
      box(
        start,
        end,
        y(high),
        y(low),
        layer ? boundColour(layer.bound) : themed("line"),
        layer ? 0.45 : 0.8,
        describe,
      );
    }
    const line = new Path2D();
    memory.live.forEach(([start, bytes], index) => {
      const end = memory.live[index + 1]?.[0] ?? data.cycles;
      if (end < view.start || start > view.end) return;
      line.lineTo(x(Math.max(start, view.start)), y(bytes));
      line.lineTo(x(Math.min(end, view.end)), y(bytes));
    });
    Object.assign(pen, { strokeStyle: themed("ink"), globalAlpha: 1, lineWidth: 1.3 }).stroke(line);
  }

  const button = (id, label, click) => html("button", { id, click }, label);
  const bounds = Object.keys(BOUND_COLOURS).filter((bound) =>
    data.layers.some((layer) => layer.bound === bound),
  );
  const chooseMemory = (index) => {
    memory = memories[index][1];
    map.paint();
  };
  const node = card(
    "timeline",
    heading(
      "Timeline",
      "Scroll to zoom, drag to pan. A bar is filled as far as its unit was busy.",
      span,
      button("zoom-in", "Zoom in", () => zoom(0.5)),
      button("zoom-out", "Zoom out", () => zoom(2)),
      button("zoom-all", "All", () => show(0, data.cycles)),
    ),
    units.canvas,
    memory &&
      heading(
        "Arena over time",
        "Each box is a range of addresses for as long as it is needed. The line is the live bytes.",
        memories.length > 1 &&
          chooser(
            "Memory",
            memories.map(([name]) => name),
            chooseMemory,
          ),
      ),
    memory && map.canvas,
    legend(bounds.map((bound) => [`bound by ${bound}`, boundColour(bound)])),
  );
  new ResizeObserver(() => show(view.start, view.end)).observe(node);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => show(view.start, view.end));

  function focus(layer) {
    const own = data.tracks.layers.filter((slice) => slice[3] === layer.index);
    if (!own.length) return;
    const start = own[0][0],
      end = own.at(-1)[1];
    show(start - (end - start) / 4, end + (end - start) / 4);
    node.scrollIntoView({ behavior: "smooth", block: "nearest" });
  }
  return { node, focus };
}

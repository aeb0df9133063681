// The profile's page.

function change(value) {
  return html(
    "b",
    { class: value < 0 ? "good" : value > 0 ? "bad" : "" },
    (value > 0 ? "+" : "") + percent(value),
  );
}

function totals() {
  const { against } = data;
  return html(
    "div",
    { class: "tiles" },
    tile("NPU cycles", whole(data.cycles)),
    against?.cycles > 0 && tile(`against ${against.name}`, change(data.cycles / against.cycles - 1)),
    data.npu && tile(`time at ${figure(data.npu.clock / 1e6)} MHz`, `${figure(data.seconds * 1000)} ms`),
    tile("MAC utilisation", percent(data.utilisation)),
    tile("SRAM", kibibytes(data.sram_bytes)),
    tile("flash", kibibytes(data.flash_bytes)),
    tile("host operators, not timed", whole(data.host_operators.length)),
  );
}

function adviceCard() {
  const entries = data.advice.map((advice) =>
    html(
      "div",
      { class: "advice" },
      change(advice.difference),
      advice.change,
      advice.options.split(/ (?=--set)/).map((option) => html("code", {}, option)),
    ),
  );
  return card(
    "advice",
    heading("What would help most", "Each timed again."),
    entries.length ? entries : quiet("No one change to the memories or the units saves 1%."),
  );
}

function countersCard() {
  const lines = Object.entries(data.counters).map(([name, count]) =>
    html("tr", {}, html("td", {}, html("code", {}, name)), html("td", { class: "number" }, whole(count))),
  );
  return card(
    "counters",
    heading("PMU counters", ""),
    html("div", { class: "scroll" }, html("table", {}, lines)),
  );
}

function layersCard(onClick) {
  const number = (title, key, show = whole) => ({ title, value: (row) => row[key], show, numeric: true });
  const words = (title, key) => ({ title, value: (row) => row[key] ?? row[`against_${key}`] });
  const most = largest(data.layers.map((layer) => layer.share ?? 0));
  const bar = (share) => [
    html("i", { class: "bar", style: `width:${(share / most) * 60}px` }),
    percent(share),
  ];
  const beats = data.ports
    .flatMap(({ name }) => ["read", "write"].map((way) => [`${name} ${way}`, `${name}_${way}_beats`]))
    .filter(([, key]) => data.layers.some((layer) => layer[key]));
  const columns = [
    { title: "#", value: (row) => row.positions && layerNumber(row), show: String, numeric: true },
    words("operator", "op"),
    words("name", "name"),
    number("cycles", "cycles"),
    ...(data.against ? [number("against", "against_cycles"), number("change", "difference", change)] : []),
    number("share", "share", bar),
    number("MAC use", "utilisation", percent),
    ...beats.map(([title, key]) => number(title, key)),
    number("live SRAM", "live_sram_bytes"),
    { title: "bound by", value: (row) => row.bound, show: (bound) => [swatch(boundColour(bound)), bound] },
  ];
  return card(
    "layers",
    heading("Layers", "Ports in beats, SRAM in bytes. Click a heading to sort, or a row to zoom to it."),
    sortableTable(columns, data.layers, onClick),
  );
}

function hostsCard() {
  const columns = [
    { title: "#", value: (host) => host.position, show: String, numeric: true },
    ...["op", "name", "target"].map((key) => ({ title: key, value: (host) => host[key] })),
    { title: "reason", value: (host) => host.reason, prose: true },
  ];
  return card(
    "hosts",
    heading("Host operators", "Not timed: what they take comes on top of every figure here."),
    sortableTable(columns, data.host_operators),
  );
}

main.append(totals());
if (data.cycles) {
  const timeline = timelineCard();
  main.append(
    timeline.node,
    html("div", { class: "columns" }, rooflineCard(timeline.focus), adviceCard(), countersCard()),
    layersCard(timeline.focus),
  );
}
if (data.host_operators.length) main.append(hostsCard());
main.append(
  ...["cycles come from macloom's timing model, not from a board", ...data.notes].map((note) =>
    quiet(`Note: ${note}.`),
  ),
);

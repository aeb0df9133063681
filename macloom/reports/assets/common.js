"use strict";
// What all reports share. Data reaches the page only as text nodes and attribute values, never as markup.

const data = JSON.parse(document.getElementById("data").textContent);
const main = document.querySelector("main");
const PALETTE = ["#4a7be0", "#f0923a", "#2aa889", "#d9558a", "#8c6be0", "#c9ad2e", "#3db4d6", "#8a94a6"];

const whole = (value) => Math.round(value).toLocaleString("en");
const figure = (value) =>
  value.toLocaleString("en", { maximumSignificantDigits: Math.abs(value) < 1000 ? 4 : 15 });
const brief = (value) => value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 5 });
const percent = (value) => `${(value * 100).toFixed(1)}%`;
const kibibytes = (value) => `${(value / 1024).toLocaleString("en", { maximumFractionDigits: 1 })} KiB`;
const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const smallest = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const themed = (name) => getComputedStyle(main).getPropertyValue(`--${name}`);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child || child === 0) node.append(child);
  return node;
}

const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const quiet = (...children) => html("span", { class: "quiet" }, ...children);
const heading = (title, hint, ...controls) =>
  html("header", {}, html("h2", {}, title), html("span", { class: "quiet hint" }, hint), ...controls);
const card = (id, ...children) => html("section", { class: "card", id }, ...children);
const tile = (label, value) => html("div", { class: "tile" }, quiet(label), html("b", {}, value));
const swatch = (colour) => html("i", { class: "swatch", style: `background:${colour}` });
const legend = (entries) =>
  html(
    "div",
    { class: "legend quiet" },
    entries.map(([name, colour]) => html("span", {}, swatch(colour), name)),
  );

function chooser(label, names, onChange) {
  const options = names.map((name) => html("option", {}, name));
  return html(
    "select",
    { "aria-label": label, change: (event) => onChange(event.target.selectedIndex) },
    options,
  );
}

const tip = document.body.appendChild(html("div", { id: "tip", hidden: "" }));

function showTip(event, text) {
  tip.hidden = !text;
  tip.textContent = text ?? "";
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4)}px`;
}

const withTip = (text) => ({
  pointermove: (event) => showTip(event, text),
  pointerleave: (event) => showTip(event),
});

/** A column is {title, value(row), show(value, row), numeric, prose}. Empty cells sort last both ways. */
function sortableTable(columns, rows, onClick = () => {}) {
  const cell = (column, row) => {
    const value = column.value(row);
    const kind = column.numeric
      ? { class: "number" }
      : column.prose
        ? { class: "prose" }
        : { title: value ?? "" };
    return html(
      "td",
      kind,
      value == null ? "" : (column.show ?? (typeof value === "number" ? figure : String))(value, row),
    );
  };
  const lines = rows.map((row) =>
    html(
      "tr",
      { click: () => onClick(row) },
      columns.map((c) => cell(c, row)),
    ),
  );
  const body = html("tbody", {}, lines);
  const sortBy = (column, header) => {
    const current = header.getAttribute("aria-sort");
    const descending = current ? current === "ascending" : Boolean(column.numeric);
    headers.forEach((each) => each.removeAttribute("aria-sort"));
    header.setAttribute("aria-sort", descending ? "descending" : "ascending");
    const compare = column.numeric ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
    const order = rows.map((row, index) => [column.value(row), lines[index]]);
    order.sort(([a], [b]) => (a == null) - (b == null) || (descending ? compare(b, a) : compare(a, b)));
    order.forEach(([, line]) => body.append(line));
  };
  const headers = columns.map((column, index) =>
    html(
      "th",
      { class: column.numeric ? "number" : "", click: () => sortBy(column, headers[index]) },
      html("button", {}, column.title),
    ),
  );
  return html(
    "div",
    { class: "scroll" },
    html("table", {}, html("thead", {}, html("tr", {}, headers)), body),
  );
}

/** About `count` round numbers from `low` to `high`. */
function ticks(low, high, count, leastStep = 0) {
  const rough = Math.max((high - low) / count, leastStep),
    power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const first = Math.ceil(low / step),
    length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, index) => (first + index) * step + 0);
}

/** An axis that holds `values` with some room: its ticks, and `share(value)` from 0 to 1 along it. */
function axis(title, values, logarithmic) {
  const forth = logarithmic ? Math.log10 : (value) => value;
  let low = forth(smallest(values)),
    high = forth(largest(values));
  const room = (high - low) * 0.06 || Math.abs(high) * 0.1 || 1;
  [low, high] = [logarithmic || low < 0 ? low - room : Math.max(low - room, -room / 4), high + room];
  const share = (value) => (forth(value) - low) / (high - low);
  if (!logarithmic) return { title, share, marks: ticks(low, high, 7) };
  const powers = ticks(Math.floor(low), high, Infinity, 1);
  const marks = powers.flatMap((power) =>
    (high - low > 3 ? [1] : [1, 2, 5]).map((digit) => digit * 10 ** power),
  );
  return { title, share, marks: marks.filter((mark) => share(mark) >= 0 && share(mark) <= 1) };
}

/** A chart with its grid drawn. `x` and `y` turn values into its coordinates. */
function chart(width, height, across, up) {
  const [left, right, top, bottom] = [58, width - 12, 8, height - 38];
  const x = (value) => left + across.share(value) * (right - left);
  const y = (value) => bottom - up.share(value) * (bottom - top);
  const node = svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${up.title} by ${across.title}` },
    across.marks.flatMap((mark) => [
      svg("line", { class: "grid", x1: x(mark), x2: x(mark), y1: top, y2: bottom }),
      svg("text", { x: x(mark), y: bottom + 15, "text-anchor": "middle" }, brief(mark)),
    ]),
    up.marks.flatMap((mark) => [
      svg("line", { class: "grid", x1: left, x2: right, y1: y(mark), y2: y(mark) }),
      svg("text", { x: left - 6, y: y(mark) + 4, "text-anchor": "end" }, brief(mark)),
    ]),
    svg("text", { x: (left + right) / 2, y: height - 4, "text-anchor": "middle" }, across.title),
    svg(
      "text",
      { transform: `translate(11 ${(top + bottom) / 2}) rotate(-90)`, "text-anchor": "middle" },
      up.title,
    ),
  );
  return { node, x, y, right };
}

"use strict";
// What all the sections share. Names come from the target, so they enter the page only as text nodes.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(node.style, value);
    else if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child !== null));
  return node;
}

function element(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function drawn(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const code = (text) => element("code", {}, text);
const note = (...parts) => element("p", { class: "note" }, ...parts);
const swatch = (background) => element("span", { class: "swatch", style: { background } });
const bar = (share) => element("div", { class: "bar", style: { width: `${Math.max(100 * share, 0)}%` } });
const meaning = (...parts) => element("small", {}, ...parts);
const byId = (id) => document.getElementById(id);
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);

/** leakhunt's own sentences put code between backticks. */
function prose(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? code(part) : part));
}

function healthLine(health) {
  if (!health) return null;
  const [state, reason] = health;
  const tone = { Healthy: "clean", "Worth a look": "waste" }[state] ?? "";
  return element("p", { class: `health ${tone}` }, element("b", {}, `${state}.`), " ", prose(reason));
}

function section(id, title, ...children) {
  return element("section", { id }, element("h2", {}, title), ...children);
}

/** A heading is a text, or a whole `th`. `isText` marks the columns that are not of numbers. */
function table(headings, rows, isText = [true]) {
  const cells = headings.map((each) => (each instanceof Node ? each : element("th", { scope: "col" }, each)));
  cells.forEach((cell, column) => cell.classList.toggle("text", Boolean(isText[column])));
  const listing = element("div", { class: "listing" }, element("table", {}, element("thead", {}, element("tr", {}, cells)), element("tbody")));
  setRows(listing, rows);
  whenSized(listing, () => fit(listing));
  return listing;
}

function setRows(listing, rows) {
  const headings = listing.querySelectorAll("th");
  const cell = (content, column) => element("td", { class: headings[column].className, "data-heading": headings[column].textContent }, content);
  listing.querySelector("tbody").replaceChildren(...rows.map((row) => element("tr", {}, row.map(cell))));
  if (listing.isConnected) fit(listing);
}

/** A table that is too wide is not cut off. Each row becomes a few lines, with the headings beside the numbers. */
function fit(listing) {
  listing.dataset.layout = "columns";
  if (listing.scrollWidth > listing.clientWidth) listing.dataset.layout = "stacked";
}

/** Calls `draw` with the node's width once it has one, and again whenever that changes. */
function whenSized(node, draw) {
  let width = 0;
  new ResizeObserver(() => {
    // Drawing changes the height, which an observer may not do in its own turn.
    if (node.clientWidth && node.clientWidth !== width) requestAnimationFrame(() => draw((width = node.clientWidth)));
  }).observe(node);
}

const number = (count) => count.toLocaleString("en-US");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const percent = (share) => `${Math.round(100 * share) || 0}%`;
const change = (bytes) => (bytes > 0 ? "+" : "") + size(bytes);

/** Decimal, as in the terminal. */
function size(bytes) {
  for (const [unit, scale] of [["GB", 1e9], ["MB", 1e6], ["kB", 1e3]]) {
    if (Math.abs(bytes) >= scale * 0.99995) return `${(bytes / scale).toFixed(1)} ${unit}`;
  }
  return `${Math.round(bytes)} B`;
}

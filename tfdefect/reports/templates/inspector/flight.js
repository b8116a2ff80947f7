// The flight's data, and what every tab shows of it. Names and notes go in as text, never as markup.
const $ = (selector, root = document) => root.querySelector(selector);
const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];
const number = (value) => value.toLocaleString("en");
const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

const flight = JSON.parse($("#data").textContent);
const photoByKey = new Map(flight.photos.map((photo) => [photo.key, photo]));
const defectClasses = flight.classes.filter((entry) => entry.defect).map((entry) => entry.name);
const colourOf = (name) => flight.classes.find((entry) => entry.name === name)?.colour ?? "#fff";
const isExamined = (photo) => !["unreadable", "not examined"].includes(photo.status);
const unexamined = (flight.totals.statuses.unreadable ?? 0) + (flight.totals.statuses["not examined"] ?? 0);

for (const photo of flight.photos) photo.views = [];
for (const defect of flight.defects) {
  for (const view of defect.views) {
    Object.assign(view, { defect, photo: flight.photos[view.photo], name: flight.classes[view.label].name });
    view.photo.views.push(view);
  }
}

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.filter(Boolean));
  return node;
}
const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const rectangle = ([left, top, right, bottom]) => ({ x: left, y: top, width: right - left, height: bottom - top });
const wholeOf = (photo) => [0, 0, photo.width ?? 1, photo.height ?? 1];
const photoName = (photo) => (photo.frame === undefined ? photo.photo : `${photo.photo}, frame ${photo.frame}`);
const position = (at) => (at.latitude === undefined ? "" : `${at.latitude.toFixed(6)}, ${at.longitude.toFixed(6)}`);
const scoreText = (view) => view.score?.toFixed(2) ?? "";
const swatch = (name) => html("i", { class: "swatch", style: `background: ${colourOf(name)}` });
const badge = (word) => word && html("span", { class: "badge", "data-kind": word }, word);
const joined = (...parts) => parts.filter(Boolean).join(" · ");

function outline(view, style) {
  const shape = rectangle(view.box);
  return svg(
    "g",
    { class: `box ${style}`, stroke: colourOf(view.defect ? classOf(view.defect) : view.name) },
    svg("rect", { ...shape, class: "casing" }),
    svg("rect", shape),
  );
}

function image(href, box) {
  return href && svg("image", { href, ...rectangle(box), preserveAspectRatio: "none" });
}

// A part of a view's photo, with its box.
function excerpt(view, part, ...extras) {
  const viewBox = Object.values(rectangle(part)).join(" ");
  const pictures = [image(view.photo.preview, wholeOf(view.photo)), image(view.detail, view.window)];
  return svg("svg", { class: "thumb", viewBox }, ...pictures, outline(view, ""), ...extras);
}

const thumbnail = (view) => (view.crop ? html("img", { class: "thumb", src: view.crop, alt: "" }) : excerpt(view, view.window));

// Darkens all of a view's photo but its close-up.
function spotlight({ photo, window: [left, top, right, bottom] }) {
  return svg("path", { class: "shade", d: `M0 0H${photo.width}V${photo.height}H0ZM${left} ${top}V${bottom}H${right}V${top}Z` });
}

function say(text) {
  $("#message span").textContent = text;
  $("#message").hidden = !text;
}

function download(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

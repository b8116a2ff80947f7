"use strict";
// Only a page of findings is ever in the document, so filtering stays quick. Names go in as text, never as markup.
const PAGE_SIZE = 60;
const MAX_PROBLEMS = 200;

const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const classByLabel = new Map(JSON.parse(byId("classes").textContent).map((entry) => [entry.label, entry]));
const allPhotos = JSON.parse(byId("photos").textContent);
const listed = allPhotos.filter(Boolean);
const withStatus = (...statuses) => listed.filter((photo) => statuses.includes(photo.status));
const problems = withStatus("unreadable", "not examined");
const unfamiliar = withStatus("not recognised");
const ranked = (key, kind) =>
  listed
    .flatMap((photo) => (photo[key] ?? []).map(([label, score, crop]) => ({ photo, kind, label, score, crop })))
    .sort((a, b) => b.score - a.score);
const findings = [...ranked("findings", "finding"), ...ranked("candidates", "candidate")];
let matching = [];

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function photoName(photo) {
  const name = photo.frame === undefined ? photo.photo : `${photo.photo}, frame ${photo.frame} (${photo.seconds} s)`;
  return photo.link ? element("a", { href: photo.link, target: "_blank" }, name) : name;
}

function card({ photo, kind, label, score, crop }) {
  const { name, colour } = classByLabel.get(label);
  const position = photo.latitude === undefined ? "" : `${photo.latitude.toFixed(6)}, ${photo.longitude.toFixed(6)}`;
  const lines = [photoName(photo), position, photo.time?.replace("T", " "), photo.note].filter(Boolean);
  const doubtful = kind === "candidate";
  const caption = element("figcaption", {}, element("b", {}, `${doubtful ? "Review: " : ""}${name} ${score.toFixed(2)}`));
  caption.append(...lines.map((line) => element("div", {}, line)));
  caption.style.borderTop = `3px ${doubtful ? "dashed" : "solid"} ${colour}`;
  const image = crop ? [element("img", { loading: "lazy", src: crop, alt: name })] : [];
  return element("figure", {}, ...image, caption);
}

function listPhotos(photos, section, list) {
  byId(section).hidden = photos.length === 0;
  const items = photos.slice(0, MAX_PROBLEMS).map((photo) => element("li", {}, photoName(photo), `: ${photo.note}`));
  const rest = photos.length - items.length;
  byId(list).append(...items, ...(rest ? [element("li", {}, `... and ${count(rest)} more.`)] : []));
}

function showMore() {
  const gallery = byId("findings");
  gallery.append(...matching.slice(gallery.childElementCount, gallery.childElementCount + PAGE_SIZE).map(card));
  byId("more").hidden = gallery.childElementCount >= matching.length;
}

function filter() {
  const [label, minScore, query] = [byId("class").value, byId("score").valueAsNumber, byId("name").value.toLowerCase()];
  matching = findings.filter(
    (finding) =>
      finding.score >= minScore &&
      ["", finding.kind, finding.photo.status].includes(byId("kind").value) &&
      (label === "" || finding.label === Number(label)) &&
      finding.photo.photo.toLowerCase().includes(query),
  );
  byId("score-text").value = minScore.toFixed(2);
  byId("count").textContent = `${count(matching.length)} of ${count(findings.length)} boxes`;
  byId("findings").replaceChildren();
  showMore();
}

byId("total").textContent = count(allPhotos.length);
byId("flagged").textContent = count(withStatus("findings").length);
byId("doubtful").textContent = count(withStatus("review").length);
byId("unrecognised").textContent = count(unfamiliar.length);
byId("passed").textContent = count(allPhotos.length - listed.length);
byId("unexamined").textContent = count(problems.length);
listPhotos(problems, "problems", "problem-list");
listPhotos(unfamiliar, "unfamiliar", "unfamiliar-list");
for (const { label, name } of classByLabel.values()) {
  const found = findings.filter((finding) => finding.label === label).length;
  byId("class").append(new Option(`${name} (${count(found)})`, label));
}
byId("filters").addEventListener("input", filter);
byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("more").addEventListener("click", showMore);
filter();

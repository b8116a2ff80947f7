"use strict";
// Only a page of findings is ever in the document, so filtering stays quick. Names go in as text, never as markup.
const PAGE_SIZE = 60;
const MAX_PROBLEMS = 200;

const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const classByLabel = new Map(JSON.parse(byId("classes").textContent).map((entry) => [entry.label, entry]));
const allPhotos = JSON.parse(byId("photos").textContent);
const listed = allPhotos.filter(Boolean);
const problems = listed.filter((photo) => photo.status !== "findings");
const findings = listed
  .flatMap((photo) => photo.findings.map(([label, score, crop]) => ({ photo, label, score, crop })))
  .sort((a, b) => b.score - a.score);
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

function card({ photo, label, score, crop }) {
  const { name, colour } = classByLabel.get(label);
  const position = photo.latitude === undefined ? "" : `${photo.latitude.toFixed(6)}, ${photo.longitude.toFixed(6)}`;
  const lines = [photoName(photo), position, photo.time?.replace("T", " "), photo.note].filter(Boolean);
  const caption = element("figcaption", {}, element("b", {}, `${name} ${score.toFixed(2)}`));
  caption.append(...lines.map((line) => element("div", {}, line)));
  caption.style.borderTop = `3px solid ${colour}`;
  const image = crop ? [element("img", { loading: "lazy", src: crop, alt: name })] : [];
  return element("figure", {}, ...image, caption);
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
      (label === "" || finding.label === Number(label)) &&
      finding.photo.photo.toLowerCase().includes(query),
  );
  byId("score-text").value = minScore.toFixed(2);
  byId("count").textContent = `${count(matching.length)} of ${count(findings.length)} findings`;
  byId("findings").replaceChildren();
  showMore();
}

byId("total").textContent = count(allPhotos.length);
byId("flagged").textContent = count(listed.length - problems.length);
byId("passed").textContent = count(allPhotos.length - listed.length);
byId("unexamined").textContent = count(problems.length);
byId("problems").hidden = problems.length === 0;
byId("problem-list").append(
  ...problems.slice(0, MAX_PROBLEMS).map((photo) => element("li", {}, photoName(photo), `: ${photo.note}`)),
);
for (const { label, name } of classByLabel.values()) {
  const found = findings.filter((finding) => finding.label === label).length;
  byId("class").append(new Option(`${name} (${count(found)})`, label));
}
byId("filters").addEventListener("input", filter);
byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("more").addEventListener("click", showMore);
filter();

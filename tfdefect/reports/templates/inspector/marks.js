// The inspector's marks: kept in the browser one by one, and saved as the file that `flight/marks.py` reads.
// A mark belongs to a sighting, so that it outlasts a change in how sightings are joined.
const PREFIX = `tfdefect:${flight.model}:`;
const SAVED_KEY = `tfdefect-saved:${flight.model}:${flight.photos[0]?.key}`;
const VERDICTS = ["real", "false", "unsure", "checked", ""];
const marks = new Map();
const viewById = new Map(flight.defects.flatMap((defect) => defect.views.map((view) => [view.id, view])));
const drawnDefects = [];
let lastChange = "";
let isStorageLost = false;

function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    isStorageLost = true;
    say("This browser cannot keep your marks. Save them to a file before you close the page.");
  }
}

// `time` is that of the verdict, and `edited` that of a later note or class, which must not displace a colleague's verdict.
const NEVER = new Date(0).toISOString();
const isLater = (mark, other) => !other || mark.time + (mark.edited ?? "") > other.time + (other.edited ?? "");

function markOf(defect) {
  const own = defect.views.map((view) => marks.get(view.id)).filter(Boolean);
  return own.reduce((latest, mark) => (isLater(mark, latest) ? mark : latest), own[0]);
}
const verdictOf = (defect) => markOf(defect)?.verdict ?? "";
const classOf = (defect) => markOf(defect)?.class ?? defect.views[0].name;
const isChecked = (photo) => marks.get(photo.key)?.verdict === "checked";
const isListed = (defect) => defect.kind !== "missed" || ["real", "unsure"].includes(verdictOf(defect));
const allDefects = () => [...flight.defects, ...drawnDefects.filter(isListed)];

function isMark(mark) {
  const hasBox = Array.isArray(mark?.box) && mark.box.length === 4 && mark.box.every(Number.isFinite);
  return (
    ["id", "key", "photo", "note", "time"].every((field) => typeof mark?.[field] === "string") &&
    VERDICTS.includes(mark.verdict) &&
    [mark.time, mark.edited ?? NEVER].every((time) => !Number.isNaN(Date.parse(time))) &&
    (hasBox ? typeof mark.class === "string" : mark.id === mark.key)
  );
}

// A box that the model did not draw becomes a defect of its own.
function addDrawn({ id, key, box, class: name }) {
  const photo = photoByKey.get(key);
  const half = Math.max(1.5 * (box[2] - box[0]), 1.5 * (box[3] - box[1]), 64);
  const [x, y] = [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2];
  const defect = { id, kind: "missed", sightings: 1, stop: photo.stop, latitude: photo.latitude, longitude: photo.longitude };
  defect.views = [{ id, defect, photo, name, box, window: [x - half, y - half, x + half, y + half] }];
  viewById.set(id, defect.views[0]);
  photo.views.push(defect.views[0]);
  drawnDefects.push(defect);
}

// Another runtime may round a box, and so name it, differently.
function attached(mark) {
  if (!mark.box || viewById.has(mark.id)) return mark;
  const isSame = (view) => view.box.every((side, index) => Math.abs(side - mark.box[index]) < 0.5);
  return { ...mark, id: photoByKey.get(mark.key).views.find(isSame)?.id ?? mark.id };
}

function remember(mark) {
  if (isLater(mark, marks.get(mark.id))) marks.set(mark.id, mark);
  lastChange = [lastChange, mark.time, mark.edited ?? ""].sort().at(-1);
  if (mark.box && !viewById.has(mark.id)) addDrawn(mark);
}

function store(mark) {
  remember(mark);
  withStorage((storage) => {
    storage.setItem(PREFIX + mark.id, JSON.stringify(mark));
    storage.removeItem(SAVED_KEY);
  });
  $("#save").classList.add("due");
}

// Later than every mark so far, even one from a clock that runs ahead.
const now = () => new Date(Math.max(Date.now(), (Date.parse(lastChange) || 0) + 1)).toISOString();

function setMark(photo, fields) {
  store({ key: photo.key, photo: photo.photo, frame: photo.frame, note: "", time: now(), ...fields });
}

function markView(view, changes) {
  const { verdict = "", note = "", time = NEVER } = markOf(view.defect) ?? {};
  const times = "verdict" in changes ? {} : { time, edited: now() };
  setMark(view.photo, { id: view.id, box: view.box, class: classOf(view.defect), verdict, note, ...changes, ...times });
}

function restore(key, text) {
  if (!key?.startsWith(PREFIX) || !text) return;
  const mark = JSON.parse(text);
  if (photoByKey.has(mark.key)) remember(attached(mark));
}

function restoreMarks() {
  withStorage((storage) => {
    for (const [key, text] of Object.entries(storage).sort()) restore(key, text);
    $("#save").classList.toggle("due", marks.size > 0 && !storage.getItem(SAVED_KEY));
  });
}

function saveMarks() {
  const file = { format: "tfdefect-marks", version: 1, model: flight.model, marks: [...marks.values()] };
  download("marks.json", "application/json", JSON.stringify(file, null, 1));
  withStorage((storage) => storage.setItem(SAVED_KEY, "yes"));
  $("#save").classList.remove("due");
}

// Gives a sentence on what happened. A file that cannot be used whole changes nothing.
async function loadMarks(file) {
  const saved = await file.text().then(JSON.parse).catch(() => null);
  if (saved?.format !== "tfdefect-marks" || saved.version !== 1 || !Array.isArray(saved.marks) || !saved.marks.every(isMark)) {
    return `${file.name} is not a file of marks, or is damaged.`;
  }
  if (saved.model !== flight.model) return `${file.name} holds marks on the report of another model.`;
  const known = saved.marks.filter((mark) => photoByKey.has(mark.key));
  const before = new Map(allDefects().map((defect) => [defect, markOf(defect)]));
  const disputed = new Set();
  const inUtc = (time) => time && new Date(time).toISOString();
  for (const mark of known.map((one) => attached({ ...one, time: inUtc(one.time), edited: inUtc(one.edited) }))) {
    const defect = viewById.get(mark.id)?.defect;
    const own = before.get(defect);
    if (own?.verdict && mark.time !== NEVER && own.verdict !== mark.verdict) disputed.add(defect);
    if (isLater(mark, marks.get(mark.id))) store(mark);
    // Whichever verdict counts, the notes of both stay.
    const [winner, notes] = [defect && markOf(defect), [own?.note, mark.note].filter(Boolean)];
    const lost = notes.filter((note) => winner && !winner.note.includes(note));
    if (lost.length && (own?.time !== mark.time || mark.time === NEVER || !winner.note)) {
      store({ ...winner, note: joined(winner.note, ...new Set(lost)), edited: now() });
    }
  }
  const ids = [...disputed].map((defect) => `${defect.id} (${verdictOf(defect) || "cleared"})`);
  const strays = saved.marks.length - known.length;
  return [
    `Loaded ${plural(known.length, "mark")} from ${file.name}.`,
    strays ? `Left out ${number(strays)} on photos that are not in this flight.` : "",
    ids.length ? `It differs from your marks on ${plural(ids.length, "defect")}, where the later one counts: ${ids.join(", ")}.` : "",
  ].join(" ");
}

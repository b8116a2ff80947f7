// Every photo, whatever its status, and boxes for the defects that the model missed.
tabs.photos = (() => {
  const root = $("#photos");
  const viewer = new Viewer($("#photo"));
  let photo;

  const choices = {
    "": "Any status",
    findings: "With findings",
    review: "To review",
    "not recognised": "Not recognised",
    "no findings": "Passed: no findings",
    "not examined": "Not examined",
    checked: "Checked whole",
    unchecked: "Not checked whole",
  };
  const valuesOf = (one) => [isExamined(one) ? one.status : "not examined", isChecked(one) ? "checked" : "unchecked"];
  const filters = new Filters($("form", root), { status: { choices, valuesOf }, place: stopMenu }, () => {
    const query = (state.name ?? "").trim().normalize().toLowerCase();
    return (one) => !query || photoName(one).normalize().toLowerCase().includes(query);
  });
  const list = new List(
    $(".list", root),
    (one) => [
      one.preview ? html("img", { class: "thumb", src: one.preview, alt: "", decoding: "async" }) : html("span", { class: "thumb" }),
      [photoName(one).split("/").pop()],
      joined(one.status, one.stop && `stop ${one.stop}`, one.photo.split("/").slice(0, -1).join("/")),
      badge(isChecked(one) && "checked"),
    ],
    (one) => go({ photo: one.key }),
  );

  function render(isStale) {
    const items = filters.apply(flight.photos, isStale);
    const chosen = items.find((one) => one.key === state.photo) ?? items[0];
    if (chosen !== photo) setDrawing(false);
    photo = chosen;
    state.photo = photo?.key;
    const frames = Object.values(flight.totals.statuses).reduce((a, b) => a + b, 0) - flight.photos.length;
    const rest = frames ? `; ${plural(frames, "more frame")} in photos.csv` : "";
    $(".count span", root).textContent = `${number(items.length)} of ${number(flight.photos.length)} shown${rest}`;
    list.show(items, photo);
    $(".panel", root).hidden = !photo;
    if (!photo) return viewer.show(null, [0, 0, 1, 1], [], "No photo matches these filters.");

    const absence = isExamined(photo) ? "This job saved no picture of this photo." : `Not examined: ${photo.note}`;
    viewer.show(photo, wholeOf(photo), photoLayers(photo), photo.preview ? "" : absence);
    const facts = joined(photo.stop && `stop ${photo.stop}`, position(photo), photo.time?.replace("T", " "), photo.note);
    $(".facts", root).replaceChildren(html("h2", {}, photoName(photo), badge(photo.status)), html("p", {}, facts));
    $(".views", root).replaceChildren(...photo.views.filter((view) => isListed(view.defect)).map(chip));
    $("#checked").setAttribute("aria-pressed", isChecked(photo));
    for (const control of $$(".actions > *", root)) control.disabled = !photo.preview;
  }

  function chip(view) {
    const { defect } = view;
    const text = link(`${classOf(defect)} ${scoreText(view)}`, { tab: "defects", defect: defect.id, view: view.id });
    const remove = () => {
      markView(view, { verdict: "" });
      go({});
    };
    const button = defect.kind === "missed" && html("button", { "aria-label": "Remove this box", click: remove }, "×");
    return html("span", { class: "chip" }, swatch(classOf(defect)), text, badge(verdictOf(defect)), button);
  }

  function setDrawing(isOn) {
    viewer.onDraw = isOn && photo?.preview ? addBox : null;
    viewer.pane.classList.toggle("drawing", Boolean(viewer.onDraw));
    $("#draw").setAttribute("aria-pressed", Boolean(viewer.onDraw));
    $(".caption", viewer.pane).textContent = viewer.onDraw ? "Drag a box around the defect" : "Photo";
  }

  function addBox(corners) {
    const box = corners.map((value, side) => Math.round(Math.min(Math.max(value, 0), side % 2 ? photo.height : photo.width)));
    if (box[2] - box[0] < 2 || box[3] - box[1] < 2) return;
    const letters = [...crypto.getRandomValues(new Uint8Array(10))].map((byte) => "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"[byte % 32]).join("");
    setMark(photo, { id: `${letters.slice(0, 5)}-${letters.slice(5)}`, box, class: $("#drawn-class").value, verdict: "real" });
    setDrawing(false);
    go({});
  }

  function check() {
    if (!photo?.preview) return;
    setMark(photo, { id: photo.key, verdict: isChecked(photo) ? "" : "checked" });
    if (!(isChecked(photo) && list.step(1))) go({});
  }

  const keys = { m: () => setDrawing(!viewer.onDraw), escape: () => setDrawing(false) };
  $("#drawn-class").append(...defectClasses.map((name) => new Option(name, name)));
  $("#drawn-class").onchange = ({ target }) => target.blur();
  $("#draw").onclick = keys.m;
  $("#checked").onclick = check;
  return { render, list, viewer, keys, marking: { c: check } };
})();

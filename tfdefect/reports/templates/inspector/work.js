// The confirmed defects, for a crew.
tabs.work = (() => {
  const confirmed = () =>
    allDefects()
      .filter((defect) => verdictOf(defect) === "real")
      .sort((a, b) => (a.stop ?? 1e9) - (b.stop ?? 1e9));

  function row(defect) {
    const [view] = defect.views;
    const cell = (...lines) => html("td", {}, ...lines.filter(Boolean).map((line) => html("div", {}, line)));
    return html(
      "tr",
      {},
      cell(view.photo.preview ? excerpt(view, view.window) : thumbnail(view)),
      cell(view.photo.preview && excerpt(view, wholeOf(view.photo), spotlight(view))),
      cell(html("b", {}, classOf(defect)), link(defect.id, { tab: "defects", defect: defect.id })),
      cell(defect.stop && html("b", {}, `Stop ${defect.stop}`), position(defect), photoName(view.photo), view.photo.time?.replace("T", " ")),
      cell(markOf(defect).note),
    );
  }

  function render() {
    const count = (verdict) => allDefects().filter((defect) => verdictOf(defect) === verdict).length;
    const unrecognised = flight.photos.filter((photo) => photo.status === "not recognised" && !isChecked(photo)).length;
    const rest = [
      count("unsure") && `${number(count("unsure"))} unsure`,
      count("") && `${number(count(""))} not yet marked`,
      unrecognised && `${plural(unrecognised, "photo")} not recognised`,
      unexamined && `${plural(unexamined, "photo")} not examined`,
    ].filter(Boolean);
    const still = rest.length ? ` Not on this list: ${rest.join(", ")}.` : "";
    $("#work-summary").textContent = `${number(count("real"))} confirmed. Positions are the camera's.${still}`;
    $("#work tbody").replaceChildren(...confirmed().map(row));
  }

  function csvField(value) {
    if (typeof value !== "string") return value ?? "";
    const text = /^\s*[=+\-@]/.test(value) ? `'${value}` : value; // or a spreadsheet would run it
    return `"${text.replaceAll('"', '""')}"`;
  }

  $("#download").onclick = () => {
    const columns = "defect_id class note stop latitude longitude time photo frame xmin ymin xmax ymax score".split(" ");
    const rows = confirmed().map((defect) => {
      const [{ photo, box, score }] = defect.views;
      const place = [defect.stop, defect.latitude, defect.longitude, photo.time];
      return [defect.id, classOf(defect), markOf(defect).note, ...place, photo.photo, photo.frame, ...box, score];
    });
    const lines = [columns, ...rows].map((fields) => `${fields.map(csvField).join(",")}\r\n`);
    download("work-list.csv", "text/csv", `\ufeff${lines.join("")}`); // with that mark, Excel reads UTF-8
  };
  $("#print").onclick = () => print();
  addEventListener("beforeprint", () => state.tab === "work" || render());
  return { render };
})();

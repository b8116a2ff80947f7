// The queue: each defect close up, beside its whole photo.
tabs.defects = (() => {
  const root = $("#defects");
  const [closeUp, whole] = [new Viewer($("#close-up")), new Viewer($("#whole"))];
  const MAX_VIEWS = 7; // in the strip at once; it slides along
  let view;

  const kinds = { finding: "Findings", candidate: "Candidates", missed: "Added by hand" };
  const menus = {
    kind: { choices: { "": "All", ...kinds }, valuesOf: (defect) => [defect.kind] },
    class: {
      choices: Object.fromEntries([["", "All classes"], ...defectClasses.map((name) => [name, name])]),
      valuesOf: (defect) => [classOf(defect)],
    },
    verdict: {
      choices: { "": "Any mark", none: "Not marked", real: "Real", false: "False", unsure: "Unsure" },
      valuesOf: (defect) => [verdictOf(defect) || "none"],
    },
    stop: stopMenu,
  };
  const filters = new Filters($("form", root), menus, () => {
    const [query, lowest] = [(state.find ?? "").trim().toLowerCase(), Number(state.score) || 0];
    const texts = (defect) => [defect.id, markOf(defect)?.note ?? "", ...defect.views.map((one) => one.photo.photo)];
    // By the score as it is shown.
    return (defect) =>
      (!lowest || Number(scoreText(defect.views[0]) || 1) >= lowest) &&
      (!query || texts(defect).some((text) => text.toLowerCase().includes(query)));
  });

  const heading = (defect) => [swatch(classOf(defect)), `${classOf(defect)} ${scoreText(defect.views[0])}`.trim()];
  const list = new List(
    $(".list", root),
    (defect) => [
      thumbnail(defect.views[0]),
      heading(defect),
      joined(defect.kind !== "finding" && defect.kind, defect.stop ? `stop ${defect.stop}` : defect.views[0].photo.photo, defect.sightings > 1 && `seen ${number(defect.sightings)}×`),
      badge(verdictOf(defect)),
    ],
    (defect) => go({ defect: defect.id, view: "" }),
  );

  function render(isStale) {
    const all = allDefects();
    const items = filters.apply(all, isStale);
    const defect = items.find((one) => one.id === state.defect) ?? items.find((one) => !verdictOf(one)) ?? items[0];
    const marked = items.filter(verdictOf).length;
    view = defect && (defect.views.find((one) => one.id === state.view) ?? defect.views[0]);
    state.defect = defect?.id;
    $("output", root).value = (Number(state.score) || 0).toFixed(2);
    $(".count span", root).textContent = `${number(items.length)} of ${number(all.length)} shown, ${number(marked)} marked`;
    Object.assign($("progress", root), { max: items.length || 1, value: marked });
    list.show(items, defect);
    $(".panel", root).hidden = !defect;
    if (defect) return showDefect(defect);
    closeUp.show(null, [0, 0, 1, 1], []);
    whole.show(null, [0, 0, 1, 1], [], all.length ? "No defect matches these filters." : "The model found no defect.");
  }

  function showDefect(defect) {
    const { photo } = view;
    const mark = markOf(defect);
    closeUp.show(view, view.window, photo.preview ? photoLayers(photo, view) : [image(view.crop, view.window)]);
    whole.show(view, wholeOf(photo), [...photoLayers(photo, view), spotlight(view)], photo.preview ? "" : "This job saved no picture of the whole photo.");
    const kind = { candidate: "candidate, below its threshold", missed: "added by hand" }[defect.kind];
    $(".facts", root).replaceChildren(
      html("h2", {}, ...heading(defect), html("small", {}, joined(defect.id, kind, `seen ${plural(defect.sightings, "time")}`))),
      html("p", {}, link(photoName(photo), { tab: "photos", photo: photo.key }), html("span", {}, joined(" ", photo.stop && `stop ${photo.stop}`, position(photo), photo.time?.replace("T", " "), photo.note))),
    );
    const start = Math.max(0, Math.min(defect.views.indexOf(view) - 3, defect.views.length - MAX_VIEWS));
    const buttons = defect.views.slice(start, start + MAX_VIEWS).map((one) => {
      const attributes = { title: joined(photoName(one.photo), scoreText(one)), "aria-pressed": one === view };
      return html("button", { ...attributes, click: () => go({ view: one.id }) }, thumbnail(one));
    });
    const place = html("small", {}, `view ${defect.views.indexOf(view) + 1} of ${number(defect.views.length)}`);
    $(".views", root).replaceChildren(...(defect.views.length > 1 ? [place, ...buttons] : []));
    for (const button of $$("[data-verdict]", root)) {
      button.setAttribute("aria-pressed", Boolean(mark?.verdict) && button.dataset.verdict === mark.verdict);
    }
    $("#marked-class").value = classOf(defect);
    if ($("#note").value !== (mark?.note ?? "")) $("#note").value = mark?.note ?? "";
    const next = list.items[list.index + 1]?.views[0].photo.preview;
    if (next) new Image().src = next;
  }

  function mark(changes) {
    if (!view) return;
    markView(view, changes);
    if (!(changes.verdict && list.step(1))) go({});
  }

  function turn(by) {
    const other = view?.defect.views[view.defect.views.indexOf(view) + by];
    if (other) go({ view: other.id });
  }

  const openPhoto = () => view && go({ tab: "photos", photo: view.photo.key }, true);
  for (const button of $$("[data-verdict]", root)) button.onclick = () => mark({ verdict: button.dataset.verdict });
  $("#marked-class").append(...defectClasses.map((name) => new Option(name, name)));
  $("#marked-class").onchange = ({ target }) => {
    mark({ class: target.value });
    target.blur();
  };
  $("#note").oninput = ({ target }) => {
    markView(view, { note: target.value });
  };

  const marking = {
    r: () => mark({ verdict: "real" }),
    f: () => mark({ verdict: "false" }),
    u: () => mark({ verdict: "unsure" }),
    x: () => mark({ verdict: "" }),
  };
  const keys = {
    n: () => $("#note").focus(),
    p: openPhoto,
    m: () => view && (openPhoto(), tabs.photos.keys.m()),
    arrowleft: () => turn(-1),
    arrowright: () => turn(1),
  };
  return { render, list, marking, keys, viewer: closeUp };
})();

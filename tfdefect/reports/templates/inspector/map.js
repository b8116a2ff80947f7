// The route and its stops, drawn from their positions alone.
tabs.map = (() => {
  const root = $("#map");
  const METRES_A_DEGREE = 111_195;
  const MAX_GAP = 30 * 60_000; // milliseconds, after which the route is another flight's
  const placed = flight.photos.filter((photo) => photo.latitude !== undefined);
  placed.sort((a, b) => ((a.time ?? "") > (b.time ?? "")) - ((a.time ?? "") < (b.time ?? "")));

  function project({ latitude, longitude }) {
    const east = ((longitude - placed[0].longitude + 540) % 360) - 180;
    return [east * Math.cos((placed[0].latitude * Math.PI) / 180) * METRES_A_DEGREE, (placed[0].latitude - latitude) * METRES_A_DEGREE];
  }

  function showScale({ unit }) {
    const power = 10 ** Math.floor(Math.log10(120 * unit));
    const metres = power * [5, 2, 1].find((step) => step * power <= 120 * unit);
    $("#scale").textContent = metres >= 1000 ? `${metres / 1000} km` : `${Number(metres.toPrecision(1))} m`;
    $("#scale").style.width = `${metres / unit}px`;
  }

  const viewer = new Viewer($("#route"), showScale);
  const stops = new Map(stopNumbers.map((stop) => [stop, { stop, photos: [] }]));
  for (const photo of flight.photos) stops.get(photo.stop)?.photos.push(photo);
  const items = [...stops.values()];
  const list = new List(
    $(".list", root),
    (one) => [html("i", { class: `dot ${one.standing}` }), [`Stop ${one.stop}`], summary(one)],
    (one) => go({ at: String(one.stop) }),
  );

  function summary({ photos, real, open, unknown }) {
    return joined(real && `${real} confirmed`, open && `${open} to judge`, unknown && `${plural(unknown, "photo")} to look at`, plural(photos.length, "picture"));
  }

  function countStops() {
    for (const one of items) {
      const isUnknown = (photo) => !isExamined(photo) || (photo.status === "not recognised" && !isChecked(photo));
      const defects = [...new Set(one.photos.flatMap((photo) => photo.views.map((view) => view.defect)))].filter(isListed);
      const count = (...verdicts) => defects.filter((defect) => verdicts.includes(verdictOf(defect))).length;
      Object.assign(one, { defects, real: count("real"), open: count("", "unsure"), unknown: one.photos.filter(isUnknown).length });
      one.standing = one.real ? "real" : one.open || one.unknown ? "open" : "clear";
    }
  }

  function marker(one, isChosen) {
    const points = one.photos.filter((photo) => photo.latitude !== undefined).map(project);
    if (!points.length) return null;
    const [x, y] = [0, 1].map((axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length);
    const attributes = { class: `stop ${one.standing}${isChosen ? " chosen" : ""}`, click: () => list.onChoose(one) };
    return svg(
      "g",
      { ...attributes, style: `transform: translate(${x}px, ${y}px) scale(var(--unit))` },
      svg("title", {}, `Stop ${one.stop}: ${summary(one)}`),
      svg("circle", { r: 13 }),
      svg("text", {}, String(one.stop)),
    );
  }

  function render() {
    countStops();
    const chosen = stops.get(Number(state.at)) ?? items[0];
    const rest = flight.photos.length - placed.length;
    $(".count span", root).textContent = `${plural(items.length, "stop")}${rest ? `; ${plural(rest, "picture")} without a position` : ""}`;
    list.show(items, chosen);
    const links = chosen && [
      link(plural(chosen.defects.length, "defect"), { tab: "defects", stop: String(chosen.stop) }),
      " · ",
      link(plural(chosen.photos.length, "picture"), { tab: "photos", place: String(chosen.stop) }),
      ` · ${joined(position(chosen.photos[0]), chosen.photos[0].time?.replace("T", " "))}`,
    ];
    $(".facts", root).replaceChildren(...(chosen ? [html("h2", {}, `Stop ${chosen.stop}`), html("p", {}, ...links)] : []));
    $(".legend", root).hidden = !placed.length;
    if (!placed.length) return viewer.show(null, [0, 0, 1, 1], [], "No photo has a position, and no video has an .SRT file with one.");

    const points = placed.map(project);
    const isNewFlight = (index) => !index || Date.parse(placed[index].time) - Date.parse(placed[index - 1].time) > MAX_GAP;
    const d = points.map(([x, y], index) => `${isNewFlight(index) ? "M" : "L"}${x.toFixed(1)} ${y.toFixed(1)}`).join("");
    const [low, high] = [Math.min, Math.max].map((pick) => [0, 1].map((axis) => points.reduce((a, point) => pick(a, point[axis]), 0)));
    const margin = 30 + 0.08 * Math.max(high[0] - low[0], high[1] - low[1]);
    const order = (one) => (one === chosen ? 3 : ["clear", "open", "real"].indexOf(one.standing)); // the last lie on top
    const markers = items.toSorted((a, b) => order(a) - order(b)).map((one) => marker(one, one === chosen));
    viewer.show(flight, [...low.map((side) => side - margin), ...high.map((side) => side + margin)], [svg("path", { class: "route", d }), ...markers]);
  }
  return { render, list, viewer };
})();

// The header, the keyboard, and the first view.
tabs.about = { render() {} };

function showTotals() {
  const { statuses, days } = flight.totals;
  const counts = { findings: "with findings", review: "to review", "not recognised": "not recognised", "no findings": "passed", "not examined": "not examined" };
  const total = Object.values(statuses).reduce((a, b) => a + b, 0);
  const links = Object.entries(counts).map(([status, words]) => {
    const count = status === "not examined" ? unexamined : (statuses[status] ?? 0);
    return filled(link(`${number(count)} ${words}`, { tab: "photos", status }), { "data-kind": count ? status : "" }, []);
  });
  $("#statuses").prepend(html("span", {}, `${number(total)} photos and frames:`), ...links);
  if (days.length) $("#flown").textContent = ` · flown ${days[0]}${days.length > 1 ? ` to ${days.at(-1)}` : ""}`;
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select")) {
    if (["Enter", "Escape"].includes(event.key) && event.target.matches("input")) event.target.blur();
    return;
  }
  const [tab, key] = [tabs[state.tab], event.key.toLowerCase()];
  const [next, previous, zoom] = [() => tab.list.step(1), () => tab.list.step(-1), (factor) => () => tab.viewer.zoom(factor)];
  const shared = tab.list && {
    ...{ j: next, arrowdown: next, k: previous, arrowup: previous },
    ...{ "+": zoom(1.6), "=": zoom(1.6), "-": zoom(0.625), 0: zoom(0) },
    h: () => document.body.classList.toggle("no-boxes"),
    "/": () => $(`#${state.tab} [type=search]`)?.focus(),
  };
  // A key that is held down must not mark what nobody saw.
  const action = { "?": () => go({ tab: "about" }), ...shared, ...tab.keys, ...(event.repeat ? {} : tab.marking) }[key];
  if (!action) return;
  event.preventDefault();
  action();
}

for (const button of $$("[data-tab]")) button.onclick = () => go({ tab: button.dataset.tab });
$("#message button").onclick = () => say("");
$("#save").onclick = saveMarks;
$("#load").onclick = () => $("#file").click();
$("#file").onchange = async ({ target }) => {
  const sentences = [];
  for (const file of target.files) sentences.push(await loadMarks(file));
  target.value = "";
  say(sentences.join(" "));
  render(true);
};
addEventListener("keydown", onKey);
addEventListener("popstate", readAddress);
addEventListener("pageshow", readAddress); // after the browser has put back what it remembers of the forms
addEventListener("storage", ({ key, newValue }) => {
  restore(key, newValue); // from the same report in another window
  render();
});
addEventListener("beforeunload", (event) => isStorageLost && $("#save").matches(".due") && event.preventDefault());
showTotals();
restoreMarks();
readAddress();

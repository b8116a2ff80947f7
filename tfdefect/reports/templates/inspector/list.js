// A list of any length, of which only the rows in sight are in the document.
const ROW_HEIGHT = 64;

class List {
  constructor(root, draw, onChoose) {
    Object.assign(this, { root, draw, onChoose, items: [], content: root.appendChild(html("div", {})) });
    root.addEventListener("scroll", () => this.paint());
    new ResizeObserver(() => this.paint()).observe(root);
  }

  show(items, chosen) {
    const hasMoved = items !== this.items || chosen !== this.chosen;
    Object.assign(this, { items, chosen, index: items.indexOf(chosen) });
    this.content.style.height = `${items.length * ROW_HEIGHT}px`;
    if (hasMoved) {
      const [top, margin] = [this.index * ROW_HEIGHT, Math.min(2 * ROW_HEIGHT, this.root.clientHeight / 4)];
      const lowest = top + ROW_HEIGHT + margin - this.root.clientHeight;
      this.root.scrollTop = Math.min(Math.max(this.root.scrollTop, lowest), top - margin);
    }
    this.paint(true);
  }

  step(by) {
    const item = this.items[this.index + by];
    if (item) this.onChoose(item);
    return item;
  }

  paint(isStale) {
    const first = Math.max(0, Math.floor(this.root.scrollTop / ROW_HEIGHT) - 3);
    const visible = this.items.slice(first, first + Math.ceil(this.root.clientHeight / ROW_HEIGHT) + 7);
    const kept = isStale ? new Map() : this.rows;
    this.rows = new Map(visible.map((item, offset) => [item, kept?.get(item) ?? this.row(item, first + offset)]));
    // Rows that stay are left in place, so that one under a finger goes on scrolling.
    for (const row of [...this.content.children]) if (this.rows.get(row.item) !== row) row.remove();
    this.content.append(...[...this.rows.values()].filter((row) => !row.parentNode));
  }

  row(item, index) {
    const [picture, title, subtitle, tag] = this.draw(item);
    const attributes = { class: "row", role: "option", "aria-selected": item === this.chosen, click: () => this.onChoose(item) };
    const text = html("div", {}, html("b", {}, ...title), html("small", { title: subtitle }, subtitle));
    return Object.assign(html("div", { ...attributes, style: `top: ${index * ROW_HEIGHT}px` }, picture, text, tag), { item });
  }
}

// A tab's filters. Each menu counts what its choices would show, given all the other filters.
class Filters {
  constructor(form, menus, passesOthers) {
    Object.assign(this, { form, menus, passesOthers, fields: $$("[name]", form) });
    form.addEventListener("submit", (event) => event.preventDefault());
    form.addEventListener("input", ({ target }) => go({ [target.name]: target.value }));
    form.addEventListener("change", ({ target }) => target.type === "search" || target.blur()); // keys go to the queue again
  }

  // The list stays as it is until a filter changes, so that an entry does not vanish as it is marked.
  apply(items, isStale) {
    const names = Object.keys(this.menus);
    const counts = Object.fromEntries(names.map((name) => [name, new Map()]));
    const matching = [];
    for (const item of items.filter(this.passesOthers())) {
      const values = names.map((name) => this.menus[name].valuesOf(item));
      const failed = names.filter((name, index) => state[name] && !values[index].includes(state[name]));
      if (!failed.length) matching.push(item);
      names.forEach((name, index) => {
        if (failed.some((other) => other !== name)) return;
        for (const value of ["", ...values[index]]) counts[name].set(value, (counts[name].get(value) ?? 0) + 1);
      });
    }
    for (const field of this.fields) {
      const choices = Object.entries(this.menus[field.name]?.choices ?? {}).sort(([a], [b]) => (b === "") - (a === ""));
      choices.forEach(([value, text], index) => {
        const [option, label] = [field.options[index] ?? field.appendChild(new Option("", value)), `${text} (${number(counts[field.name].get(value) ?? 0)})`];
        if (option.text !== label) option.text = label;
      });
      field.value = state[field.name] ?? (field.type === "range" ? 0 : "");
      field.classList.toggle("set", Boolean(state[field.name]));
    }
    const key = JSON.stringify(this.fields.map((field) => state[field.name]));
    if (isStale || key !== this.key) Object.assign(this, { key, matching });
    return this.matching;
  }
}

const stopNumbers = [...new Set(flight.photos.map((photo) => photo.stop).filter(Boolean))].sort((a, b) => a - b);
const stopMenu = {
  choices: Object.fromEntries([["", "All stops"], ...stopNumbers.map((stop) => [stop, `Stop ${stop}`])]),
  valuesOf: (item) => [String(item.stop)],
};

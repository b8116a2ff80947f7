// A pane that can be zoomed and dragged, by mouse or touch. Its units are a photo's pixels, or the map's metres.
class Viewer {
  constructor(pane, onChange = () => {}) {
    Object.assign(this, { pane, onChange, root: $("svg", pane), pointers: new Map(), onDraw: null, home: [0, 0, 1, 1] });
    this.reset();
    for (const button of $$("[data-zoom]", pane)) button.onclick = () => this.zoom(Number(button.dataset.zoom));
    const on = (name, handle) => this.root.addEventListener(name, handle, { passive: false });
    on("wheel", (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY * (event.deltaMode || event.ctrlKey ? 0.02 : 0.003)), this.point(event));
    });
    on("dblclick", (event) => this.zoom(2.5, this.point(event)));
    on("pointerdown", (event) => this.press(event));
    addEventListener("pointermove", (event) => this.move(event));
    for (const name of ["pointerup", "pointercancel"]) addEventListener(name, (event) => this.release(event));
    new ResizeObserver(() => this.apply()).observe(pane);
  }

  // `subject` names what is shown: while it stays the same, so does the zoom.
  show(subject, home, layers, emptyText = "") {
    this.root.replaceChildren(...layers.filter(Boolean));
    Object.assign($(".empty", this.pane), { textContent: emptyText, hidden: !emptyText });
    for (const picture of $$("image", this.root)) {
      picture.onerror = () => Object.assign($(".empty", this.pane), { textContent: LOST_PICTURE, hidden: false });
    }
    if (subject !== this.subject) Object.assign(this, { subject, home }).reset();
  }

  reset() {
    this.area = rectangle(this.home);
    this.apply();
  }

  apply() {
    const { x, y, width, height } = this.area;
    this.root.setAttribute("viewBox", `${x} ${y} ${width} ${height}`);
    this.unit = Math.max(width / (this.pane.clientWidth || 1), height / (this.pane.clientHeight || 1));
    this.root.style.setProperty("--unit", this.unit);
    this.onChange(this);
  }

  point({ clientX, clientY }) {
    return new DOMPoint(clientX, clientY).matrixTransform(this.root.getScreenCTM().inverse());
  }

  zoom(wanted, about) {
    if (!wanted) return this.reset();
    const { x, y, width, height } = this.area;
    const factor = Math.min(Math.max(wanted, width / (20 * rectangle(this.home).width)), Math.max(1, width / 12));
    const centre = about ?? { x: x + width / 2, y: y + height / 2 };
    const [left, top] = [centre.x + (x - centre.x) / factor, centre.y + (y - centre.y) / factor];
    this.area = { x: left, y: top, width: width / factor, height: height / factor };
    this.apply();
  }

  press(event) {
    if (event.button) return;
    this.pointers.set(event.pointerId, event);
    this.sketch?.node.remove();
    this.sketch = this.onDraw && this.pointers.size === 1 ? { start: this.point(event), node: svg("rect", { class: "sketch" }) } : null;
    if (this.sketch) this.root.append(this.sketch.node);
  }

  sketched(event) {
    const [a, b] = [this.sketch.start, this.point(event)];
    return [Math.min(a.x, b.x), Math.min(a.y, b.y), Math.max(a.x, b.x), Math.max(a.y, b.y)];
  }

  move(event) {
    const last = this.pointers.get(event.pointerId);
    if (!last) return;
    this.pointers.set(event.pointerId, event);
    if (this.sketch) return filled(this.sketch.node, rectangle(this.sketched(event)), []);
    const other = [...this.pointers.values()].find((one) => one !== event);
    if (other) {
      const span = (one) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY) || 1;
      return this.zoom(span(event) / span(last), this.point(other));
    }
    this.area.x -= (event.clientX - last.clientX) * this.unit;
    this.area.y -= (event.clientY - last.clientY) * this.unit;
    this.apply();
  }

  release(event) {
    if (!this.pointers.delete(event.pointerId) || !this.sketch) return;
    const box = this.sketched(event);
    this.sketch.node.remove();
    this.sketch = null;
    if (event.type === "pointerup" && Math.min(box[2] - box[0], box[3] - box[1]) > 4 * this.unit) this.onDraw?.(box);
  }
}

const LOST_PICTURE = "This picture is missing. Keep report.html together with its previews and crops folders.";

// A photo, the full-size details of its defects, and their boxes.
function photoLayers(photo, chosen) {
  const views = photo.views.filter((view) => isListed(view.defect));
  const style = (view) => (view === chosen ? "chosen" : chosen ? "other" : `${view.defect.kind} is-${verdictOf(view.defect)}`);
  return [
    image(photo.preview, wholeOf(photo)),
    ...views.map((view) => image(view.detail, view.window)),
    ...views.map((view) => outline(view, style(view))),
  ];
}

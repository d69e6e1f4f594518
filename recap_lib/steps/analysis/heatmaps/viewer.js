// The browser's half of viewer.py. Positions are level-0 pixels; `step` of them fill a CSS pixel.
const HEIGHT = 600, FINEST_STEP = 0.25, PAUSE_MS = 120;

const number = (value) => String(Number(value.toPrecision(3)));
const add = (parent, tag, properties) =>
  parent.appendChild(Object.assign(document.createElement(tag), properties));
const ROW = "display: flex; flex-wrap: wrap; align-items: center; gap: 6px; margin: 4px 0";

function render({ model, el }) {
  const patients = add(add(el, "label", { textContent: "Patient " }), "select");
  for (const name of model.get("patients")) patients.add(new Option(name, name));
  patients.value = model.get("patient");
  patients.onchange = () => {
    model.set("patient", patients.value);
    model.save_changes();
  };
  const stage = add(el, "div");
  let close = showScene(model, stage);
  model.on("change:scene", () => {
    close();
    close = showScene(model, stage);
  });
  return () => close();
}

function showScene(model, el) {
  const { caption, size: [width, height], mpp, corners, side, ...scene } = model.get("scene");
  const load = (src) => Object.assign(new Image(), { onload: draw, src });
  el.replaceChildren();
  add(el, "div", { textContent: caption });
  const bar = add(el, "div", { style: ROW });
  const canvas = add(el, "canvas", {
    style: `display: block; width: 100%; height: ${HEIGHT}px; cursor: grab; touch-action: none`,
  });
  const below = add(el, "div", { style: `${ROW}; min-height: 1.6em` });
  const [low, ramp, high, reading] = [0, 1, 2, 3].map(() => add(below, "span"));
  Object.assign(reading, { role: "status", style: "margin-left: auto" });
  const overview = load(scene.overview);
  let left = 0, top = 0, step = 1, moved = false, map, detail, timer;

  const choices = [...scene.maps, { name: "Tissue alone" }].map((choice) => {
    const image = choice.url && load(choice.url);
    const button = add(bar, "button", { textContent: choice.name });
    button.onclick = () => {
      map = image && { ...choice, image };
      for (const other of choices) other.style.fontWeight = other === button ? "bold" : "normal";
      [low.textContent, high.textContent] = map ? map.ends.map(number) : ["", ""];
      ramp.style = map ? `width: 200px; height: 12px; background: linear-gradient(90deg, ${map.legend})` : "";
      draw();
    };
    return button;
  });
  const opacity = add(add(bar, "label", { textContent: "Opacity ", style: ROW }), "input", {
    type: "range", min: 0, max: 1, step: 0.05, value: scene.opacity, oninput: draw,
  });
  add(bar, "button", { textContent: "Whole slide", style: "margin-left: auto", onclick: fit });

  canvas.addEventListener("pointermove", ({ offsetX, offsetY }) => {
    const x = left + offsetX * step, y = top + offsetY * step;
    const patch = corners.findIndex(([a, b]) => a <= x && x < a + side && b <= y && y < b + side);
    reading.textContent = map && patch >= 0 ? `${map.name}: ${number(map.values[patch])}` : "";
  });

  function draw() {
    const pen = canvas.getContext("2d"), ratio = devicePixelRatio, scale = ratio / step;
    canvas.width = canvas.clientWidth * ratio; // which also clears it
    canvas.height = HEIGHT * ratio;
    const paint = (image, box = [0, 0, width, height]) =>
      image?.naturalWidth && pen.drawImage(image, ...box);
    pen.save();
    pen.setTransform(scale, 0, 0, scale, -left * scale, -top * scale);
    pen.rect(0, 0, width, height);
    pen.clip();
    paint(overview);
    paint(detail?.image, detail?.box);
    if (map) { // as in the figure, the tissue is grey, so that its stain shifts no colour
      pen.globalCompositeOperation = "saturation";
      pen.fillRect(0, 0, width, height);
      pen.globalCompositeOperation = "source-over";
      Object.assign(pen, { globalAlpha: ramp.style.opacity = opacity.value, imageSmoothingEnabled: false });
      paint(map.image);
    }
    pen.restore();

    const um = 10 ** Math.floor(Math.log10(250 * step * mpp)), length = um / mpp / step;
    pen.scale(ratio, ratio);
    pen.fillStyle = "white";
    pen.fillRect(4, HEIGHT - 26, length + 66, 22);
    Object.assign(pen, { fillStyle: "black", font: "12px sans-serif" });
    pen.fillRect(10, HEIGHT - 17, length, 4);
    pen.fillText(um < 1000 ? `${um} µm` : `${um / 1000} mm`, length + 16, HEIGHT - 11);
  }

  // Keeps the view's centre on the slide, and asks for detail once the view rests.
  function moveTo(x, y) {
    const wide = canvas.clientWidth * step, tall = HEIGHT * step;
    left = Math.min(Math.max(x, -wide / 2), width - wide / 2);
    top = Math.min(Math.max(y, -tall / 2), height - tall / 2);
    draw();
    clearTimeout(timer);
    timer = setTimeout(() => {
      model.set("view", [left, top, wide, tall, step / devicePixelRatio]);
      model.save_changes();
    }, PAUSE_MS);
  }

  const wholeStep = () => Math.max(width / canvas.clientWidth, height / HEIGHT);
  function fit() {
    if (!canvas.clientWidth) return; // it is hidden
    [step, moved] = [wholeStep(), false];
    moveTo((width - canvas.clientWidth * step) / 2, (height - HEIGHT * step) / 2);
  }

  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    event.stopPropagation(); // or the editor around the output scrolls too
    const before = step, turn = event.deltaY * (event.deltaMode ? 30 : 1);
    step = Math.min(Math.max(step * 2 ** (turn / 400), FINEST_STEP), 2 * wholeStep());
    moved = true;
    moveTo(left + event.offsetX * (before - step), top + event.offsetY * (before - step));
  }, { passive: false });
  canvas.onpointerdown = (down) => {
    const x = left + down.clientX * step, y = top + down.clientY * step;
    canvas.setPointerCapture(down.pointerId);
    canvas.onpointermove = (event) => {
      moved = true;
      moveTo(x - event.clientX * step, y - event.clientY * step);
    };
  };
  canvas.onlostpointercapture = () => (canvas.onpointermove = null);

  const showDetail = () => {
    const { box, url } = model.get("detail"), image = load(url);
    image.onload = () => {
      detail = { box, image };
      draw();
    };
  };
  model.on("change:detail", showDetail);
  const resizes = new ResizeObserver(() => (moved ? moveTo(left, top) : fit()));
  resizes.observe(canvas);
  choices[0].click();
  return () => {
    model.off("change:detail", showDetail);
    resizes.disconnect();
    clearTimeout(timer);
  };
}

export default { render };

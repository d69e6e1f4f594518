// The browser's half of viewer.py. Positions are level-0 pixels; `step` of them fill a CSS pixel.
const HEIGHT = 600, FINEST_STEP = 0.25, PAUSE_MS = 120;

function render({ model, el }) {
  const { caption, size: [width, height], mpp, opacity, ...urls } = model.get("scene");
  const add = (parent, tag, properties) =>
    parent.appendChild(Object.assign(document.createElement(tag), properties));
  const load = (src) => Object.assign(new Image(), { onload: draw, src });
  add(el, "div", { textContent: caption });
  const bar = add(el, "div", { style: "display: flex; flex-wrap: wrap; gap: 4px; margin: 4px 0" });
  const canvas = add(el, "canvas", {
    style: `display: block; width: 100%; height: ${HEIGHT}px; cursor: grab; touch-action: none`,
  });
  const overview = load(urls.overview);
  let left = 0, top = 0, step = 1, moved = false, map, detail, timer;

  const choices = [...urls.maps, ["Tissue alone"]].map(([name, url]) => {
    const image = url && load(url), button = add(bar, "button", { textContent: name });
    button.onclick = () => {
      map = image;
      for (const other of choices) other.style.fontWeight = other === button ? "bold" : "normal";
      draw();
    };
    return button;
  });
  add(bar, "button", { textContent: "Whole slide", style: "margin-left: auto", onclick: fit });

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
    Object.assign(pen, { globalAlpha: opacity, imageSmoothingEnabled: false });
    paint(map);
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

  model.on("change:detail", () => {
    const { box, url } = model.get("detail"), image = load(url);
    image.onload = () => {
      detail = { box, image };
      draw();
    };
  });
  const resizes = new ResizeObserver(() => (moved ? moveTo(left, top) : fit()));
  resizes.observe(canvas);
  choices[0].click();
  return () => {
    resizes.disconnect();
    clearTimeout(timer);
  };
}

export default { render };

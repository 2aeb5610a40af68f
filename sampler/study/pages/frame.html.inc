R"html(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<title>@TITLE@</title>
<style>
  :root { color-scheme: light dark; --cold: #2a78c8; --hot: #d9622b; --rule: #8884; --quiet: #777; }
  @media (prefers-color-scheme: dark) { :root { --quiet: #aaa; } }
  body { font: 15px/1.45 system-ui, sans-serif; max-width: 62rem; margin: 1.5rem auto; padding: 0 1rem; }
  h1 { font-size: 1.35rem; margin: 0; }
  h2 { font-size: 1rem; margin: 1rem 0 .25rem; }
  p { margin: .25rem 0; }
  table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
  th, td { padding: .05rem .6rem .05rem 0; text-align: left; }
  th, .quiet { color: var(--quiet); font-weight: normal; }
  .number { text-align: right; white-space: nowrap; }
  .columns { display: grid; gap: 0 2rem; grid-template-columns: repeat(auto-fit, minmax(min(22rem, 100%), 1fr)); }
  .controls { display: flex; flex-wrap: wrap; gap: .5rem 1rem; align-items: center; margin: .9rem 0 0; }
  .controls input { flex: 1 1 16rem; accent-color: var(--hot); }
  .controls output { font-weight: 600; min-width: 6rem; }
  svg[id] { width: 100%; font-size: 12px; }
  svg text { fill: var(--quiet); }
  svg .grid { stroke: var(--rule); }
  svg .curve { fill: none; stroke: var(--cold); stroke-width: 2; }
</style>
<script id="data" type="application/json">@DATA@</script>
<script>
  "use strict";
  const data = JSON.parse(document.getElementById("data").textContent);
  const byId = id => document.getElementById(id);
  const short = (value, digits = 4) => value === null ? "∞" : String(Number(value.toPrecision(digits)));
  const percent = p => (p > 0 && p < 5e-5 ? (100 * p).toExponential(0) : (100 * p).toFixed(2)) + " %";
  const sigmoid = a => 1 / (1 + Math.exp(-a));
  const steps = (low, high, count = 400) => Array.from({length: count + 1}, (_, i) => low + (high - low) * i / count);

  // Text only ever enters the page here, as text.
  function add(parent, tag, attributes = {}, text = "") {
    const element = document.createElementNS(parent.namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.textContent = text;
    return parent.appendChild(element);
  }

  function axis(values, {log = false, padding = 0} = {}) {
    const place = log ? Math.log : value => value;
    let low = values.reduce((a, b) => Math.min(a, b));
    let high = values.reduce((a, b) => Math.max(a, b));
    const spare = low === high ? 1 : padding * (high - low);
    [low, high] = [low - spare, high + spare];
    const ticks = [];
    if (log) {
      const decades = Math.log10(high / low);
      for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power += Math.ceil(decades / 8)) {
        ticks.push(...(decades < 4 ? [1, 2, 5] : [1]).map(digit => digit * 10 ** power));
      }
    } else {
      const power = 10 ** Math.floor(Math.log10((high - low) / 6));
      const step = power * [1, 2, 5, 10].find(digit => (high - low) / (digit * power) <= 6);
      for (let i = 0; i <= 6; ++i) ticks.push((Math.ceil(low / step) + i) * step);
    }
    const share = value => (place(value) - place(low)) / (place(high) - place(low));
    return {low, high, share, ticks: ticks.filter(tick => tick >= low && tick <= high)};
  }

  // Draws the frame of a chart, and returns a clipped layer with the maps from values to pixels.
  function chart(svg, width, height, across, up, acrossName) {
    const box = {x: 52, y: 8, width: width - 66, height: height - 44};
    const x = value => box.x + box.width * across.share(value);
    const y = value => box.y + box.height * (1 - up.share(value));
    svg.replaceChildren();
    svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    for (const tick of across.ticks) {
      add(svg, "line", {class: "grid", x1: x(tick), x2: x(tick), y1: box.y, y2: box.y + box.height});
      add(svg, "text", {x: x(tick), y: height - 20, "text-anchor": "middle"}, short(tick, 10));
    }
    for (const tick of up.ticks) {
      add(svg, "line", {class: "grid", x1: box.x, x2: box.x + box.width, y1: y(tick), y2: y(tick)});
      add(svg, "text", {x: box.x - 6, y: y(tick) + 4, "text-anchor": "end"}, short(tick, 10));
    }
    add(svg, "text", {x: box.x + box.width / 2, y: height - 3, "text-anchor": "middle"}, acrossName);
    const layer = add(svg, "svg", {...box, viewBox: `${box.x} ${box.y} ${box.width} ${box.height}`});
    const curve = points => add(layer, "polyline", {class: "curve", points: points.map(([a, b]) => [x(a), y(b)]).join(" ")});
    // Adds an upright line, and returns the function that moves it to a value.
    const marker = () => {
      const line = add(layer, "line", {class: "marker", y1: 0, y2: height, stroke: "currentColor"});
      return value => ["x1", "x2"].forEach(end => line.setAttribute(end, x(value)));
    };
    return {svg, layer, x, y, curve, marker, box};
  }
</script>
@BODY@
</html>
)html"

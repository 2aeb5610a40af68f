R"html(<h1>A logistic model</h1>
<p id="summary"></p>
<p id="verdict" class="quiet"></p>
<div class="controls">
  <input id="slider" type="range" min="-40" max="40" value="0" aria-label="Temperature">
  <output id="temperature" for="slider"></output>
</div>
<p id="effect" class="quiet"></p>
<p>At this temperature, the mean loss of the rows drawn is <b id="loss"></b>.</p>
<h2 id="up-name"></h2>
<svg id="plot" role="img" aria-label="The points and the model"></svg>
<p id="legend"></p>
<h2>The loss against T</h2>
<p class="quiet">A model that is too cold pays for its confident mistakes, and one that is too hot for its doubt. To calibrate it is to find the lowest point.</p>
<svg id="losses" role="img" aria-label="The mean loss against temperature"></svg>
<table id="weights" style="width: auto"></table>
<script>
  const {fit, points} = data;
  const names = fit.weights.map((_, j) => fit.features[j] ?? `feature ${j + 1}`);
  const colours = ["var(--cold)", "var(--hot)"];
  const flat = fit.weights.length === 2;
  byId("summary").textContent = `${percent(fit.accuracy)} of ${fit.rows} rows are classified rightly, with a mean loss of ${short(fit.loss)}.` +
      (points.length < fit.rows ? ` ${points.length} evenly spaced rows are drawn.` : "");
  byId("verdict").textContent = data.verdict;
  byId("up-name").textContent = flat ? `${names[1]} against ${names[0]}` : `Probability of ${fit.classes[1]}`;

  // Two features make a plane. Otherwise each point sits at its label, against its feature or its log-odds.
  const single = fit.weights.length === 1;
  const placed = points.map(point => flat ? point.x : [single ? point.x[0] : point.log_odds, point.label]);
  const [across, up] = [0, 1].map(j => axis(placed.map(place => place[j]), {padding: .06}));
  const plot = chart(byId("plot"), 900, 460, across, up, flat || single ? names[0] : "log-odds, w·x + b");

  const shade = add(add(plot.svg, "defs"), "linearGradient", {id: "shade", gradientUnits: "userSpaceOnUse"});
  const curve = flat ? null : plot.curve([]);
  let shadeEnds;  // The least and the most log-odds in the plane.

  if (flat && fit.weights.some(w => w !== 0)) {
    const [a, b] = fit.weights;
    // The log-odds are linear in the pixels too, so one gradient along their slope shades the whole plane.
    const {x, y, width, height} = plot.box;
    const slope = [a * (across.high - across.low) / width, -b * (up.high - up.low) / height];
    const middle = a * (across.low + across.high) / 2 + b * (up.low + up.high) / 2 + fit.bias;
    const reach = (Math.abs(slope[0]) * width + Math.abs(slope[1]) * height) / 2;
    const [dx, dy] = slope.map(part => part * reach / Math.hypot(...slope) ** 2);
    const [cx, cy] = [x + width / 2, y + height / 2];
    for (const [name, value] of Object.entries({x1: cx - dx, y1: cy - dy, x2: cx + dx, y2: cy + dy})) shade.setAttribute(name, value);
    add(plot.layer, "rect", {...plot.box, fill: "url(#shade)"});
    shadeEnds = [middle - reach, middle + reach];
    const steep = Math.abs(a * (across.high - across.low)) > Math.abs(b * (up.high - up.low));
    const line = plot.curve(steep ? [up.low, up.high].map(y => [-(fit.bias + b * y) / a, y])
                                  : [across.low, across.high].map(x => [x, -(fit.bias + a * x) / b]));
    line.id = "boundary";
    line.style.stroke = "currentColor";
  }
  const titles = points.map((point, i) => {
    const mark = add(plot.layer, "circle", {
      cx: plot.x(placed[i][0]), cy: plot.y(placed[i][1]), r: points.length > 500 ? 2.5 : 5, class: "class" + point.label,
      stroke: colours[point.label], "stroke-width": 1.5, fill: colours[point.label], "fill-opacity": point.label ? .8 : 0});
    return add(mark, "title");
  });

  const softplus = a => Math.max(a, 0) + Math.log1p(Math.exp(-Math.abs(a)));
  const lossAt = t => points.reduce((sum, point) => sum + softplus((point.label ? -1 : 1) * point.log_odds / t), 0) / points.length;
  const losses = chart(byId("losses"), 900, 170, axis([.01, 100], {log: true}), axis([0, 1]), "T");
  losses.curve(steps(-2, 2, 160).map(power => [10 ** power, Math.min(lossAt(10 ** power), 9)]));
  const moveMarker = losses.marker();

  function showTemperature() {
    const t = 10 ** (byId("slider").value / 20);
    byId("loss").textContent = short(lossAt(t));
    moveMarker(t);
    byId("temperature").textContent = "T = " + short(t, 3);
    byId("slider").setAttribute("aria-valuetext", short(t, 3));
    if (shadeEnds) {
      const [low, high] = shadeEnds;
      shade.replaceChildren();
      for (const logOdds of steps(Math.max(low, -8 * t), Math.min(high, 8 * t), 64)) {
        const p = sigmoid(logOdds / t);
        add(shade, "stop", {offset: (logOdds - low) / (high - low), style: `stop-color: ${colours[+(p > .5)]}; stop-opacity: ${.8 * Math.abs(p - .5)}`});
      }
    }
    if (curve) {
      const logOdds = at => single ? fit.weights[0] * at + fit.bias : at;
      curve.setAttribute("points", steps(across.low, across.high).map(at => [plot.x(at), plot.y(sigmoid(logOdds(at) / t))]).join(" "));
      curve.style.stroke = "currentColor";
    }
    points.forEach((point, i) => titles[i].textContent = `line ${point.line}: p = ${short(sigmoid(point.log_odds / t))}`);
    const sure = points.reduce((sum, point) => sum + sigmoid(Math.abs(point.log_odds) / t), 0) / points.length;
    byId("effect").textContent = `T divides the log-odds, so the place where p = 0.5 stays. On average the model is ${percent(sure)} sure of its answers.`;
  }
  byId("slider").addEventListener("input", showTemperature);
  showTemperature();

  fit.classes.forEach((name, label) => add(byId("legend"), "span", {style: `color: ${colours[label]}; margin-right: 1.5rem`}, `${"○●"[label]} ${name}`));
  if (flat) add(byId("legend"), "span", {}, "— p = 0.5. The deeper the shade, the surer the model.");
  [...names, "bias"].forEach((name, j) => {
    const line = add(byId("weights"), "tr");
    add(line, "td", {}, name);
    add(line, "td", {class: "number"}, short(fit.weights[j] ?? fit.bias, 6));
  });
</script>
)html"

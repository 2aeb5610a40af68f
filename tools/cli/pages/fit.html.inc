R"html(<h1>A logistic model</h1>
<p id="summary"></p>
<p id="verdict" class="quiet"></p>
<h2 id="up-name"></h2>
<svg id="plot" role="img" aria-label="The points and the model"></svg>
<p id="legend"></p>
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

  if (flat && fit.weights.some(w => w !== 0)) {
    const [a, b] = fit.weights;
    const steep = Math.abs(a * (across.high - across.low)) > Math.abs(b * (up.high - up.low));
    const line = plot.curve(steep ? [up.low, up.high].map(y => [-(fit.bias + b * y) / a, y])
                                  : [across.low, across.high].map(x => [x, -(fit.bias + a * x) / b]));
    line.id = "boundary";
    line.style.stroke = "currentColor";
  } else if (!flat) {
    plot.curve(data.curve).style.stroke = "currentColor";
  }
  points.forEach((point, i) => {
    const mark = add(plot.layer, "circle", {
      cx: plot.x(placed[i][0]), cy: plot.y(placed[i][1]), r: points.length > 500 ? 2.5 : 5, class: "class" + point.label,
      stroke: colours[point.label], "stroke-width": 1.5, fill: colours[point.label], "fill-opacity": point.label ? .8 : 0});
    add(mark, "title", {}, `line ${point.line}: p = ${short(point.probability)}`);
  });

  fit.classes.forEach((name, label) => add(byId("legend"), "span", {style: `color: ${colours[label]}; margin-right: 1.5rem`}, `${"○●"[label]} ${name}`));
  if (flat) add(byId("legend"), "span", {}, "— p = 0.5");
  [...names, "bias"].forEach((name, j) => {
    const line = add(byId("weights"), "tr");
    add(line, "td", {}, name);
    add(line, "td", {class: "number"}, short(fit.weights[j] ?? fit.bias, 6));
  });
</script>
)html"

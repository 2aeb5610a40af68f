R"html(<style>
  .token { font-family: ui-monospace, monospace; white-space: pre; max-width: 9rem; overflow: hidden; text-overflow: ellipsis; }
  .track { width: 45%; }
  .bar { height: .8rem; background: var(--cold); }
  .cut .token { color: var(--quiet); text-decoration: line-through; }
  .cut .bar { background: var(--rule); }
  .rest .bar { background: var(--hot); }
</style>
<h1>A row of logits at a temperature</h1>
<p id="about" class="quiet">A token's energy is minus its logit, and its probability is exp(−energy / T) / Z.</p>
<div class="controls">
  <select id="row" aria-label="Row"></select>
  <input id="slider" type="range" min="0" aria-label="Temperature">
  <output id="temperature" for="slider"></output>
</div>
<div class="columns">
  <div>
    <h2>Energy ladder</h2>
    <table>
      <thead><tr><th id="kind">token<th class="number">energy<th><th class="number">p</thead>
      <tbody id="ladder"></tbody>
    </table>
    <div id="two">
      <h2>Two tokens make a sigmoid</h2>
      <p id="formula" class="quiet"></p>
      <svg id="sigmoid" role="img" aria-label="The second token's probability against the difference of the logits"></svg>
    </div>
    <h2 id="cuts-title"></h2>
    <table><tbody id="cuts"></tbody></table>
  </div>
  <div>
    <h2>The best tokens' probabilities</h2>
    <svg id="best" role="img" aria-label="The best tokens' probabilities against temperature"></svg>
    <p id="legend"></p>
    <h2>Entropy in nats, before the cut <span class="quiet">and, dashed, after it</span></h2>
    <svg id="entropy" role="img" aria-label="Entropy against temperature"></svg>
    <h2>Heat capacity, C</h2>
    <svg id="heat_capacity" role="img" aria-label="Heat capacity against temperature"></svg>
    <table><tbody id="quantities"></tbody></table>
  </div>
</div>
<script>
  const slider = byId("slider");
  const colours = ["#2a78c8", "#2e9c6a", "#9a62c9", "#b8920f", "#888"];
  let row, charts, moveMarker;
  // A physical system's temperatures are shown in kelvin.
  const shown = t => t / (row.k_b ?? 1);
  const named = t => short(shown(t), 3) + (row.unit ? " K" : "");

  function showBest(temperatures, acrossName) {
    const plot = chart(byId("best"), 460, 170, axis(temperatures, {log: true}), axis([0, 1], {padding: .04}), acrossName);
    byId("legend").replaceChildren();
    const line = (name, colour, p) => {
      plot.curve(row.states.map((state, i) => [temperatures[i], p(state)])).style.stroke = colour;
      add(byId("legend"), "span", {style: `color: ${colour}; margin-right: 1rem; display: inline-block; white-space: pre`}, "— " + name);
    };
    const best = row.tokens.slice(0, colours.length);
    best.forEach((token, i) => line(token.label || token.id, colours[i], state => state.probabilities[i]));
    if (row.live_tokens > best.length) line("all others", "var(--hot)", state => best.reduce((left, _, i) => left - state.probabilities[i], 1));
    moveMarker = plot.marker();
  }

  function showRow() {
    row = data.rows[byId("row").selectedIndex];
    const temperatures = row.states.map(state => shown(state.temperature));
    const acrossName = row.unit ? "T, in kelvin" : "T";
    if (row.unit) {
      byId("kind").textContent = "level";
      byId("about").textContent = `A level's probability is exp(−energy / kT) / Z. Energies are in ${row.unit} above the lowest, and Boltzmann's constant k is ${short(row.k_b, 6)} ${row.unit} a kelvin.`;
    }
    showBest(temperatures, acrossName);
    slider.max = temperatures.length - 1;
    slider.value = row.start;
    charts = ["entropy", "heat_capacity"].map(key => {
      const values = row.states.map(state => state[key]);
      const plot = chart(byId(key), 460, 150, axis(temperatures, {log: true}), axis([0, ...values, ...key === "entropy" ? row.states.map(state => state.entropy_after_cut) : []], {padding: .07}), acrossName);
      plot.curve(temperatures.map((t, i) => [t, values[i]]));
      if (key === "entropy") plot.curve(row.states.map((state, i) => [temperatures[i], state.entropy_after_cut])).setAttribute("stroke-dasharray", "5 4");
      if (row.melting_point !== null) {
        const at = plot.x(shown(row.melting_point));
        add(plot.layer, "line", {x1: at, x2: at, y1: 0, y2: 150, stroke: "var(--hot)", "stroke-dasharray": "4 3"});
        if (key === "entropy") add(plot.layer, "text", {x: at - 5, y: 22, "text-anchor": "end"}, (row.has_tail ? "melts at " : "C peaks at ") + named(row.melting_point));
      }
      return {key, ...plot, dot: add(plot.svg, "circle", {r: 5, fill: "var(--hot)"})};
    });
    showTemperature();
  }

  function showSigmoid(state) {
    byId("two").hidden = row.live_tokens !== 2 || row.tokens.length !== 2;
    if (byId("two").hidden) return;
    const second = row.tokens[0].id > row.tokens[1].id ? 0 : 1;
    const [yes, no] = [row.tokens[second], row.tokens[1 - second]];
    const lead = no.energy - yes.energy;
    const reach = Math.max(6 * (row.unit ? row.states[row.start].temperature : 1), 1.5 * Math.abs(lead));
    const plot = chart(byId("sigmoid"), 460, 210, axis([-reach, reach]), axis([0, 1], {padding: .05}), "a, its logit less the other's");
    plot.curve(steps(-reach, reach).map(a => [a, sigmoid(a / state.temperature)]));
    add(plot.svg, "circle", {r: 5, fill: "var(--hot)", cx: plot.x(lead), cy: plot.y(state.probabilities[second])});
    byId("formula").textContent = `Token ${yes.label || yes.id} has p = 1 / (1 + exp(−a / ${row.unit ? "kT" : "T"})), and here a = ${short(lead)}${row.unit ? " " + row.unit : ""}.`;
  }

  function showTemperature() {
    const state = row.states[slider.value];
    showSigmoid(state);
    byId("temperature").textContent = "T = " + named(state.temperature);
    moveMarker(shown(state.temperature));
    slider.setAttribute("aria-valuetext", named(state.temperature));
    byId("ladder").replaceChildren();
    const rung = (name, energy, p, attributes) => {
      const line = add(byId("ladder"), "tr", attributes);
      add(line, "td", {class: "token"}, name);
      add(line, "td", {class: "number"}, energy);
      add(add(line, "td", {class: "track"}), "div", {class: "bar", style: `width: ${100 * p}%`});
      add(line, "td", {class: "number"}, percent(p));
    };
    const isKept = rank => rank >= state.first_kept_rank && rank < state.first_kept_rank + state.kept;
    row.tokens.forEach((token, i) => rung(token.label || token.id, short(token.energy, 5), state.probabilities[i], isKept(i + 1) ? {} : {class: "cut"}));
    const rest = row.live_tokens - row.tokens.length;
    if (rest > 0) rung(`${rest} more`, "", state.rest, {class: "rest"});

    const cuts = state.cuts.filter(cut => cut.stage !== "temperature");
    byId("cuts-title").textContent = cuts.length ? `What the settings cut, at T = ${short(state.temperature, 3)}` : "";
    byId("cuts").replaceChildren();
    for (const cut of cuts) {
      const line = add(byId("cuts"), "tr");
      add(line, "td", {}, cut.stage);
      add(line, "td", {class: "number"}, `${cut.tokens_before} → ${cut.tokens_after} tokens`);
      add(line, "td", {class: "number"}, percent(cut.mass) + " of the mass");
    }

    for (const {key, x, y, dot} of charts) {
      dot.setAttribute("cx", x(shown(state.temperature)));
      dot.setAttribute("cy", y(state[key]));
    }
    byId("quantities").replaceChildren();
    for (const {key, name, meaning} of data.quantities) {
      const line = add(byId("quantities"), "tr");
      add(line, "td", {style: "white-space: nowrap"}, name);
      add(line, "td", {class: "number", id: "value-" + key}, short(state[key], 5));
      add(line, "td", {class: "quiet"}, meaning);
    }
  }

  for (const {row} of data.rows) add(byId("row"), "option", {}, "row " + row);
  byId("row").hidden = data.rows.length === 1;
  byId("row").addEventListener("change", showRow);
  slider.addEventListener("input", showTemperature);
  showRow();
</script>
)html"

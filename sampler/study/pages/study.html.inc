R"html(<style>
  body { max-width: 90rem; }
  #verdict { font-weight: 600; margin: .6rem 0; }
  .scroll { overflow-x: auto; }
  #settings { width: auto; }
  #settings th, #settings td { padding-right: 1.2rem; }
  #settings td:nth-child(2) { min-width: 11rem; }
  .risky, .noise, .loops { color: var(--hot); }
  .noise { font-weight: 700; }
  main { display: grid; gap: 0 1.5rem; grid-template-columns: minmax(0, 1fr) 23rem; align-items: start; }
  .texts { display: grid; gap: .5rem 1rem; grid-template-columns: repeat(auto-fill, minmax(min(17rem, 100%), 1fr)); }
  h2, h3, #verdict, #subject { overflow-wrap: anywhere; }
  h3 { font-size: .85rem; margin: .3rem 0; }
  .text { white-space: pre-wrap; overflow-wrap: anywhere; font-size: 14px; border-top: 1px solid var(--rule); padding-top: .3rem; }
  .text span { cursor: pointer; scroll-margin-bottom: 55vh; }
  .text span:empty::after { content: "·"; }
  .tail { text-decoration: underline wavy var(--hot); }
  [aria-current] { outline: 2px solid var(--cold); }
  #key span { padding: 0 .4rem; }
  aside { position: sticky; top: .5rem; margin-top: 1rem; padding: 0 .7rem .5rem; background: Canvas; border: 1px solid var(--rule); font-size: 14px; }
  aside h2 { margin-top: .5rem; }
  #context { white-space: pre-wrap; overflow-wrap: anywhere; max-height: 6em; overflow-y: auto; }
  #slider { width: 100%; margin: 0; accent-color: var(--hot); }
  #close { display: none; float: right; margin-top: .4rem; }
  .token { font-family: ui-monospace, monospace; white-space: pre; max-width: 7rem; overflow: hidden; text-overflow: ellipsis; }
  #cuts td { white-space: normal; }
  .track { width: 25%; }
  .bar { height: .7rem; background: var(--cold); }
  .cut { color: var(--quiet); }
  .cut .bar { background: var(--rule); }
  .drawn { font-weight: 700; }
  @media (max-width: 50rem) {
    main { display: block; }
    .track { display: none; }
    aside { display: none; top: auto; bottom: 0; max-height: 50vh; overflow-y: auto; }
    aside.open, #close { display: block; }
  }
</style>
<h1>Which temperature and cut? <span id="subject" class="quiet"></span></h1>
<p id="verdict"></p>
<p id="advice" style="white-space: pre-wrap; overflow-wrap: anywhere"></p>
<div class="scroll" tabindex="0">
  <table id="settings">
    <thead><tr><th><th>setting<th class="number">choices<th class="number">before the cut<th class="number">molten<th class="number">from the tail<th class="number">repetition<th></thead>
    <tbody></tbody>
  </table>
</div>
<p class="quiet"><i>Choices</i> is how many equally likely tokens would be as uncertain as a step. The <i>tail</i> is the tokens that the model finds
  1,000 times less likely than its best. A step is <i>molten</i> if T is past its melting point, where the tail takes over, and the cut leaves
  the tail in. <i>Repetition</i> counts tokens that end a repeated run of four.</p>
<p id="key" class="quiet">Click a token, or reach a text with Tab and use the arrow keys. Its colour is its step's choices: </p>
<main>
  <div id="prompts"></div>
  <aside id="step" aria-label="The chosen step">
    <button id="close">Close</button>
    <h2 id="step-title"></h2>
    <p id="context" class="quiet"></p>
    <input id="slider" type="range" min="0" aria-label="Temperature">
    <p><output id="temperature" for="slider"></output></p>
    <table>
      <thead><tr><th>token<th class="number">energy<th class="track"><th class="number">p<th></thead>
      <tbody id="ladder"></tbody>
    </table>
    <p class="quiet">Energy is minus the logit, and p is before the cut.</p>
    <p id="choices"></p>
    <table><tbody id="cuts"></tbody></table>
  </aside>
</main>
<script>
  const slider = byId("slider");
  const labels = new Map(data.labels);
  const shade = entropy => `background: rgba(235, 130, 40, ${Math.min(.62, entropy / 8).toFixed(2)})`;
  const count = value => value < 100 ? short(value, 2) : Math.round(value).toLocaleString("en");
  const share = value => (100 * value).toFixed(value > 0 && value < .1 ? 1 : 0) + " %";
  let chosen, step;

  function showTemperature() {
    const [t, surprise, before, after, first, cuts] = step.stops[slider.value];
    const kept = cuts.length ? cuts.at(-1)[1] : step.live;
    byId("temperature").textContent = `T = ${t}` + (+slider.value === step.own ? ", as drawn" : "") +
        (step.melts === null ? "" : `. It melts at ${short(step.melts, 3)}.`);
    slider.setAttribute("aria-valuetext", t);
    byId("ladder").replaceChildren();
    const rung = (name, energy, p, state, classes) => {
      const line = add(byId("ladder"), "tr", {class: classes});
      add(line, "td", {class: "token", title: name}, name);
      add(line, "td", {class: "number"}, energy);
      add(add(line, "td", {class: "track"}), "div", {class: "bar", style: `width: ${100 * p}%`});
      add(line, "td", {class: "number"}, percent(p));
      add(line, "td", {class: "number"}, state);
    };
    let [rest, others] = [1, kept];
    for (const [id, rank, gap] of step.rungs) {
      const p = Math.exp(-surprise - (gap && gap / t));
      const isKept = rank >= first && rank < first + kept;
      const name = labels.get(id) ? JSON.stringify(labels.get(id)) : String(id);
      rung(name, (step.least + gap).toFixed(2), p, isKept ? "kept" : "cut", (isKept ? "kept" : "cut") + (id === step.id ? " drawn" : ""));
      [rest, others] = [rest - p, others - isKept];
    }
    const more = step.live - step.rungs.length;
    // The numbers above have four digits, so less than this is their rounding.
    if (more > 0) rung(`${more} more`, "", rest < 1e-3 ? 0 : rest, others ? `${others} kept` : "cut", others ? "rest" : "rest cut");
    byId("choices").textContent = `Before the cut: ${count(Math.exp(before))} choices, entropy ${short(before, 3)}. ` +
        `After it: ${count(Math.exp(after))} choices, entropy ${short(after, 3)}.`;
    byId("cuts").replaceChildren();
    for (const [stage, left, mass] of cuts) {
      const line = add(byId("cuts"), "tr");
      add(line, "td", {}, stage);
      add(line, "td", {class: "number"}, `leaves ${left}`);
      add(line, "td", {class: "number"}, `cuts ${percent(mass)} of the mass`);
    }
  }

  function addText(parent, setting, number, prompt, steps) {
    const card = add(parent, "section");
    add(add(card, "h3", {}, `${number}. ${setting.name} `), "span", {class: setting.verdict}, `(${setting.verdict})`);
    const text = add(card, "div", {class: "text", dir: "auto", role: "group", "aria-label": `The text of setting ${number}`});
    const choose = i => {
      chosen?.removeAttribute("aria-current");
      for (const span of text.querySelectorAll("[tabindex='0']")) span.tabIndex = -1;
      [chosen, step] = [text.children[i], steps[i]];
      chosen.tabIndex = 0;
      chosen.setAttribute("aria-current", "true");
      byId("step-title").textContent = `Setting ${number}, step ${i + 1}`;
      const context = [...prompt + " ▸ " + steps.slice(0, i).map(each => each.text).join("")];
      byId("context").textContent = (context.length > 90 ? "…" : "") + context.slice(-90).join("");
      add(byId("context"), "b", {}, `[${step.text}]`);
      slider.max = step.stops.length - 1;
      slider.value = step.own;
      showTemperature();
    };
    steps.forEach((each, i) => {
      const span = add(text, "span", {role: "button", tabindex: i ? -1 : 0, class: each.tail ? "tail" : "", style: shade(each.stops[each.own][3])}, each.text);
      span.onfocus = span.onclick = () => {
        choose(i);
        byId("step").classList.add("open");
      };
      span.onkeydown = event => {
        const to = {ArrowRight: i + 1, ArrowLeft: i - 1, Home: 0, End: steps.length - 1}[event.key];
        const next = event.key === "Enter" || event.key === " " ? slider : text.children[to];
        if (!next) return;
        event.preventDefault();
        byId("step").classList.add("open");
        next.focus();
      };
    });
    if (!chosen && steps.length) choose(0);
  }

  byId("subject").textContent = data.subject;
  byId("verdict").textContent = data.verdict;
  byId("advice").textContent = data.advice;
  data.settings.forEach((setting, i) => {
    const line = add(byId("settings").tBodies[0], "tr");
    add(line, "td", {}, i + 1);
    add(line, "td", {}, setting.name);
    for (const key of ["choices", "choices_before_cut"]) add(line, "td", {class: "number"}, count(setting[key]));
    for (const key of ["molten", "from_tail", "repetition"]) add(line, "td", {class: "number"}, share(setting[key]));
    add(line, "td", {class: setting.verdict}, setting.verdict);
  });
  for (const choices of [1, 3, 10, 100]) add(byId("key"), "span", {style: shade(Math.log(choices))}, choices);
  add(byId("key"), "span", {class: "tail"}, "from the tail");
  data.prompts.forEach((prompt, p) => {
    add(byId("prompts"), "h2", {}, prompt);
    const texts = add(byId("prompts"), "div", {class: "texts"});
    data.settings.forEach((setting, i) => addText(texts, setting, i + 1, prompt, setting.texts[p]));
  });
  slider.addEventListener("input", showTemperature);
  const leave = () => {
    chosen.focus();
    byId("step").classList.remove("open");
  };
  byId("close").addEventListener("click", leave);
  addEventListener("keydown", event => event.key === "Escape" && leave());
</script>
)html"

/* Memory over the step, and the pipeline's timeline. */

const CHART = {height: 150, left: 60, top: 8, bottom: 20};
const PASS_COLOURS = new Map([["forward", "#6f9fe0"], ["backward", "#f0a265"], ["weight gradient", "#7cc49a"],
                              ["update", "#b394d6"]]);
const LEAST_VISIBLE_SHARE = 1e-4;
const WAITING_COLOUR = "#d5e1f4";
const STEADY_COLOURS = {inputs: "#e0e5eb", parameters: "#a3afbe", optimizer: "#c5cdd8"};

const hasTimelines = plan => plan.pipeline?.microbatches > 1;

/* Calls visit(start, seconds, bytes, phase) for each task of the step, and returns when the last one ends. */
function visitTasks(plan, visit) {
    const segments = groupBy(plan.program, task => task.segment);
    const play = (segment, start, held) => (segments.get(segment) ?? []).reduce((now, task) => {
        visit(now, task.seconds, held + task.live_bytes, task.phase);
        return now + task.seconds;
    }, start);
    if (!hasTimelines(plan)) {
        return play(undefined, 0, 0);
    }
    const stage = plan.pipeline.stages.find(each => plan.rank <= each.ranks[1]);
    const loop = play("before", 0, 0);
    let now = loop;
    let left = 0;
    for (const action of stage.timeline) {
        visit(now, Math.max(loop + action.start - now, 0), left, "waiting");
        now = play(`${action.pass} ${action.chunk}`, loop + action.start, action.held_bytes);
        left = action.left_bytes;
    }
    return play("after", now, left);
}

/* The fullest moment of each column of pixels. */
function memoryColumns(plan, count, seconds) {
    const columns = Array.from({length: count}, () => ({bytes: 0}));
    const columnAt = time => Math.min(Math.floor(time / seconds * count), count - 1);
    visitTasks(plan, (start, length, bytes, phase) => {
        for (let column = columnAt(start); column <= columnAt(start + length); column++) {
            columns[column] = bytes > columns[column].bytes ? {bytes, phase} : columns[column];
        }
    });
    return columns;
}

function drawTimeAxis(pen, width, height, seconds) {
    for (const share of [0, 0.25, 0.5, 0.75, 1]) {
        label(pen, share ? secondsText(share * seconds) : "0", CHART.left + share * (width - CHART.left),
              height - CHART.bottom / 2 + 2, share === 1 ? "right" : "center");
    }
}

function showMemory(plan) {
    const width = document.getElementById("memory").clientWidth;
    const seconds = visitTasks(plan, () => {}) || 1;
    const columns = memoryColumns(plan, Math.max(width - CHART.left, 1), seconds);
    const isFullest = plan.rank === plan.memory.rank;
    const steady = Object.entries(isFullest ? STEADY_COLOURS : {})
        .map(([kind, colour]) => ({kind, colour, bytes: plan.memory[kind]}))
        .filter(band => band.bytes > plan.peak_bytes * LEAST_VISIBLE_SHARE);
    const peak = Math.max(sum(steady, band => band.bytes) + largest(columns, column => column.bytes), 1);
    const y = bytes => CHART.top + (CHART.height - CHART.top - CHART.bottom) * (1 - bytes / peak);
    const pen = createPen(width, CHART.height);
    const paint = (colour, x, length, low, bytes) => {
        pen.fillStyle = colour;
        pen.fillRect(CHART.left + x, y(low + bytes), length, y(0) - y(bytes));
    };
    let floor = 0;
    for (const band of steady) {
        paint(band.colour, 0, columns.length, floor, band.bytes);
        floor += band.bytes;
    }
    columns.forEach((column, x) => paint(PASS_COLOURS.get(column.phase) ?? WAITING_COLOUR, x, 1, floor, column.bytes));
    [0.5, 1].forEach(share => label(pen, bytesText(share * peak), CHART.left - 6, y(share * peak), "right"));
    drawTimeAxis(pen, width, CHART.height, seconds);
    const rest = bytesText(plan.memory.scratch + plan.memory.staging + plan.memory.runtime);
    fill("memory-title", `Memory of rank ${plan.rank}`,
         element("small", "", isFullest ? `the fullest; scratch and runtime add ${rest}` : "activations and gradients only"));
    fill("memory", pen.canvas, legend([
        ...["forward", "backward", "update"].map(phase => ({colour: PASS_COLOURS.get(phase), text: phase})),
        ...(hasTimelines(plan) ? [{colour: WAITING_COLOUR, text: "waiting"}] : []),
        ...steady.reverse().map(band => ({colour: band.colour, text: `${band.kind} ${bytesText(band.bytes)}`})),
    ]));
}

function showPipeline({stages, microbatches}) {
    const width = document.getElementById("pipeline").clientWidth;
    const lane = Math.max((CHART.height - CHART.top - CHART.bottom) / stages.length, 14);
    const height = CHART.top + lane * stages.length + CHART.bottom;
    const seconds = largest(stages.flatMap(stage => stage.timeline), action => action.start + action.seconds) || 1;
    const scale = (width - CHART.left) / seconds;
    const pen = createPen(width, height);
    for (const {stage, timeline} of stages) {
        const top = CHART.top + stage * lane;
        label(pen, `stage ${stage}`, CHART.left - 6, top + lane / 2, "right");
        for (const action of timeline) {
            const x = CHART.left + action.start * scale;
            const length = action.seconds * scale;
            const passes = action.pass.split(" and ");
            paintStripes(pen, {x, y: top, width: length, height: lane - 1}, passes.map(pass => PASS_COLOURS.get(pass)));
            if (length > 14) {
                label(pen, action.microbatch, x + length / 2, top + lane / 2, "center", "#1d2733");
            }
        }
    }
    drawTimeAxis(pen, width, height, seconds);
    fill("pipeline-title", "Pipeline", element("small", "", `${microbatches} micro-batches, as predicted`));
    fill("pipeline", pen.canvas, legend([...PASS_COLOURS].slice(0, 3).map(([text, colour]) => ({text, colour}))));
}

function showCharts(plan) {
    document.getElementById("pipeline-section").hidden = !hasTimelines(plan);
    document.getElementById("memory-section").classList.toggle("wide", !hasTimelines(plan));
    showMemory(plan);
    if (hasTimelines(plan)) {
        showPipeline(plan.pipeline);
    }
}

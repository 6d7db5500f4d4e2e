/* The page as a whole: its figures, the chosen row's tensors, and the table of moves. */

const CARDS_A_PAGE = 6;
const MOVES_A_PAGE = 40;

/* A node without a result was merged into the next one that lost an input. */
function mergedEdges(nodes) {
    const edges = [];
    for (let place = nodes.length - 1, taker = null; place >= 0; place--) {
        if (!nodes[place].outputs.length && taker !== null) {
            edges.push([place, taker]);
        }
        taker = nodes[place].inputs.includes("") ? place : taker;
    }
    return edges;
}

/* Look-ups into the report. A move belongs to the node that it is for, or else to the one with its tensor. */
function indexPlan(plan) {
    const tensors = new Map(plan.tensors.map(tensor => [tensor.name, tensor]));
    const makers = new Map(plan.nodes.flatMap((node, place) => node.outputs.map(name => [name, place])));
    const takers = new Map(plan.nodes.flatMap((node, place) => node.inputs.map(name => [name, place])).reverse());
    const nodeWith = name => plan.nodes[makers.get(name) ?? takers.get(name)]?.name;
    const moves = groupBy(plan.moves, move => move.node ?? nodeWith(move.tensor.replace(/^grad\./, "")));
    return {
        plan,
        edges: mergedEdges(plan.nodes).concat(plan.nodes.flatMap((node, place) =>
            node.inputs.filter(name => makers.has(name)).map(name => [makers.get(name), place]))),
        tensorsNamed: names => [...new Set(names)].map(name => tensors.get(name)).filter(tensor => tensor),
        movesOf: node => moves.get(node.name) ?? [],
    };
}

function showFigures(plan) {
    const figures = [
        ["ranks", plan.ranks],
        ["trainable parameters", scaled(plan.model.trainable_elements, 1000, ["", "thousand", "million", "billion", "trillion"])],
        ["predicted step", secondsText(plan.step_seconds)],
        ["of it communication", secondsText(plan.communication_seconds)],
        [plan.memory.limit ? `peak of ${bytesText(plan.memory.limit)}` : "peak memory", bytesText(plan.peak_bytes)],
    ];
    if (plan.data_parallel) {
        figures.push(["in data parallelism", secondsText(plan.data_parallel.step_seconds)]);
    }
    fill("title", document.title, element("small", "", `Weft plan, ${plan.mode}`));
    fill("figures", ...figures.map(([name, value]) => element("div", "", element("b", "", value), element("small", "", name))));
}

function tensorCard(tensor, ranks) {
    return element("div", "card", drawBlocks(tensor.layout, ranks, 178, 64), element("b", "", tensor.name),
                   element("code", "", tensor.layout),
                   element("small", "", `${tensor.dtype}, ${bytesText(tensor.block_bytes)} a rank`));
}

function moveCard(move, ranks) {
    const summary = `${move.kind} of ${bytesText(move.max_received_bytes)}`;
    return element("div", "move", drawBlocks(move.from, ranks, 72, 32), "→", drawBlocks(move.to, ranks, 72, 32),
                   element("div", "", element("b", "", summary), ` ${move.tensor}, ${move.phase}`, element("br", ""),
                           element("code", "", `${move.from} → ${move.to}`)));
}

/* Largest first, since a list shows only its first page. */
function largestMoves(moves) {
    return [...moves].sort((a, b) => b.max_received_bytes - a.max_received_bytes);
}

function showDetails(index, item) {
    const ranks = index.plan.ranks;
    const nodes = index.plan.nodes.slice(item.first, item.last + 1);
    const weights = index.tensorsNamed(nodes.flatMap(node => node.inputs)).filter(tensor => tensor.kind !== "activation");
    const tensors = item.children ? weights.sort((a, b) => b.block_bytes - a.block_bytes)
                                  : index.tensorsNamed([...nodes[0].inputs, ...nodes[0].outputs]);
    const moves = largestMoves(nodes.flatMap(index.movesOf));
    const {op, source, recomputed, note} = nodes[0];
    const facts = item.children ? [`${nodes.length} nodes`] : [op, source, recomputed && "recomputed", note];
    fill("details-title", item.name, element("small", "", facts.filter(fact => fact).join(", ")));
    fill("details", element("h3", "", item.children ? "Weights and inputs" : "Inputs and results"),
         appendInPages(element("div", "cards"), tensors, CARDS_A_PAGE, tensor => tensorCard(tensor, ranks)),
         element("h3", "", moves.length ? "Moves" : "Nothing moves"),
         appendInPages(element("div", ""), moves, MOVES_A_PAGE, move => moveCard(move, ranks)));
}

function showMoves(plan) {
    const most = largest(plan.moves, move => move.max_received_bytes);
    const titles = ["tensor", "phase", "kind", "group", "from", "to", "received"];
    const table = element("table", "", element("tr", "", ...titles.map(title => element("th", "", title))));
    fill("moves", !plan.moves.length ? "Nothing moves." : appendInPages(table, largestMoves(plan.moves), MOVES_A_PAGE, move => {
        const amount = element("td", "amount", bytesText(move.max_received_bytes));
        amount.style.setProperty("--share", `${100 * move.max_received_bytes / most}%`);
        const cells = [move.tensor, move.phase, move.kind, move.group_size, element("code", "", move.from),
                       element("code", "", move.to)];
        return element("tr", "", ...cells.map(cell => element("td", "", cell)), amount);
    }));
}

/* An exporter's many nodes on constants and shapes would bury the others. */
function nodesWithTensors(plan) {
    const names = new Set(plan.tensors.map(tensor => tensor.name));
    return plan.nodes.filter(node => [...node.inputs, ...node.outputs].some(name => names.has(name)));
}

function showPlan(plan) {
    plan.nodes = nodesWithTensors(plan);
    showFigures(plan);
    showGraph(indexPlan(plan));
    showMoves(plan);
    showCharts(plan);
    window.onresize = () => showCharts(plan);
    document.body.dataset.shownAfter = `${Math.round(performance.now())} ms`;
}

/* The graph as rows in the order in which nodes run, folded by module, with edges in a gutter. Only unfolded rows are
 * made, so the cost follows what is shown. */

const ROW_HEIGHT = 26;
const GUTTER = 48;
const MOST_CHILDREN = 300; /* A module with more is folded into runs. */
const RUN_LENGTH = 100;
const MOST_LEVELS = 24;
const ROWS_AT_FIRST = 30;

/* A node without a module takes one from its name, as in "block3.attention.query". */
function modulePath(node) {
    const parts = (node.module ?? node.name).split(/[./]/).filter(part => part);
    return (node.module === undefined ? parts.slice(0, -1) : parts).slice(0, MOST_LEVELS);
}

function folder(name, children) {
    return {name, children, first: children[0].first, last: children.at(-1).last, open: false};
}

function inRuns(items) {
    const runs = [];
    for (let start = 0; start < items.length; start += RUN_LENGTH) {
        const run = items.slice(start, start + RUN_LENGTH);
        runs.push(folder(`${run[0].name} …`, run));
    }
    return items.length > MOST_CHILDREN ? inRuns(runs) : items;
}

/* Consecutive leaves that share a module at this depth become one item. */
function foldLeaves(leaves, depth) {
    const items = [];
    for (let start = 0, end = 1; start < leaves.length; start = end++) {
        const path = leaves[start].path;
        while (depth < path.length && leaves[end]?.path[depth] === path[depth]) {
            end++;
        }
        const children = end - start > 1 ? foldLeaves(leaves.slice(start, end), depth + 1) : [leaves[start]];
        items.push(children.length > 1 ? folder(path.slice(0, depth + 1).join("."), children) : children[0]);
    }
    return inRuns(items);
}

function visibleRows(items, depth = 0, parent = "") {
    return items.flatMap(item =>
        [{item, depth, parent}, ...(item.open ? visibleRows(item.children, depth + 1, item.name) : [])]);
}

/* Unfolds level by level while the rows stay few. */
function unfoldSome(items) {
    for (let level = items.filter(item => item.children); level.length;) {
        if (visibleRows(items).length + sum(level, item => item.children.length) > ROWS_AT_FIRST) {
            return;
        }
        level.forEach(item => item.open = true);
        level = level.flatMap(item => item.children).filter(item => item.children);
    }
}

function drawEdges(index, rows) {
    const shape = (tag, attributes) => {
        const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
        Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
        return made;
    };
    const rowOfNode = [];
    rows.forEach(({item}, row) => {
        for (let node = item.first; !item.open && node <= item.last; node++) {
            rowOfNode[node] = row;
        }
    });
    const x = GUTTER - 6;
    const y = row => (row + 0.5) * ROW_HEIGHT;
    const curves = new Set();
    for (const [from, to] of index.edges.map(edge => edge.map(node => rowOfNode[node]))) {
        if (from < to) {
            const bend = x - Math.min(17 * Math.log2(to - from), 52);
            curves.add(`M${x} ${y(from)}C${bend} ${y(from)} ${bend} ${y(to)} ${x} ${y(to)}`);
        }
    }
    const picture = shape("svg", {width: GUTTER, height: rows.length * ROW_HEIGHT});
    picture.append(shape("path", {d: [...curves].join("")}));
    rows.forEach(({item}, row) => item.open || picture.append(shape("circle", {cx: x, cy: y(row), r: 3})));
    return picture;
}

function rowElement(index, {item, depth, parent}) {
    const nodes = index.plan.nodes.slice(item.first, item.last + 1);
    const result = nodes.flatMap(node => index.tensorsNamed(node.outputs)).at(-1);
    const moved = sum(nodes.flatMap(index.movesOf), move => move.max_received_bytes);
    const stages = [...new Set(nodes.map(node => node.stage))].join(", ");
    const shortName = item.name.startsWith(`${parent}.`) ? item.name.slice(parent.length + 1) : item.name;
    const name = element("span", "", item.children ? (item.open ? "▾ " : "▸ ") : "", shortName);
    name.style.paddingLeft = `${12 * depth}px`;
    name.title = item.name;
    return element("div", item.children ? "row module" : "row", name,
        element("span", "", item.children ? `${nodes.length} nodes` : nodes[0].op),
        item.children ? element("small", "", index.plan.pipeline ? `stage ${stages}` : "")
                      : element("code", "", nodes[0].shard.map(blocks => blocks.join("×") || "1").join(", ")),
        result ? drawBlocks(result.layout, index.plan.ranks, 44, 14) : element("span", ""),
        element("span", "amount", moved ? bytesText(moved) : ""));
}

function showRows(index, items, chosen) {
    const rows = visibleRows(items);
    fill("graph", drawEdges(index, rows));
    for (const row of rows) {
        const made = rowElement(index, row);
        made.classList.toggle("chosen", row.item === chosen);
        made.tabIndex = 0;
        made.onclick = () => {
            row.item.open = Boolean(row.item.children) && !row.item.open;
            showRows(index, items, row.item);
            document.querySelector("#graph .chosen").focus({preventScroll: true});
        };
        made.onkeydown = event => event.key === "Enter" && made.click();
        document.getElementById("graph").append(made);
    }
    if (chosen) {
        showDetails(index, chosen);
    }
}

/* At first, the row that moves the most is chosen. */
function showGraph(index) {
    const nodes = index.plan.nodes;
    const leaves = nodes.map((node, place) => ({name: node.name, path: modulePath(node), first: place, last: place}));
    const weight = item => sum(nodes.slice(item.first, item.last + 1).flatMap(index.movesOf),
                               move => move.max_received_bytes);
    const search = document.getElementById("search");
    search.oninput = () => {
        const found = leaves.filter(leaf => `${leaf.name} ${leaf.path.join(".")}`.includes(search.value));
        const items = search.value ? found.slice(0, MOST_CHILDREN) : foldLeaves(leaves, 0);
        unfoldSome(items);
        const closed = visibleRows(items).map(row => row.item).filter(item => !item.open);
        showRows(index, items, closed.sort((a, b) => weight(b) - weight(a))[0]);
        const view = document.getElementById("graph");
        const row = Math.round((view.querySelector(".chosen")?.offsetTop ?? 0) / ROW_HEIGHT);
        view.scrollTop = Math.max(row + 2 - Math.floor(view.clientHeight / ROW_HEIGHT), 0) * ROW_HEIGHT;
    };
    search.oninput();
}

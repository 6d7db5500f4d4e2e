/* A tensor's blocks, coloured by rank, from a layout's text as parallel/layouts/layout_text.h defines it. */

const LEAST_BLOCK_PIXELS = 3; /* A finer cut is sampled. */
const MOST_STRIPES = 4;

function parseDigits(text) {
    return [...text.matchAll(/\/(\d+)(?:@(\d+))?/g)].map(match => ({size: +match[1], stride: +(match[2] ?? 1)}));
}

function parseLayout(text, ranks) {
    const [, inside, first = 0, last = ranks - 1] = text.match(/^\[(.*)\](?: on (\d+)-(\d+))?/);
    const parsePart = part => ({extent: parseInt(part), digits: parseDigits(part)});
    const axes = inside ? inside.split(", ").map(axis => axis.split("*").map(parsePart)) : [];
    return {axes, first: +first, count: last - first + 1};
}

/* What a block's index adds to the rank that holds it. */
function memberOfBlock(digits, index) {
    let member = 0;
    for (const digit of [...digits].reverse()) {
        member += index % digit.size * digit.stride;
        index = Math.floor(index / digit.size);
    }
    return member;
}

/* Divides a span of a side by a part. A part that is not cut repeats the cuts of those inside it. */
function divideSpan(span, part, room) {
    const count = part.digits.reduce((product, digit) => product * digit.size, 1);
    const drawn = Math.min(part.digits.length ? count : Math.min(part.extent, MOST_STRIPES), room);
    const edge = piece => drawn === count ? Math.floor(piece * part.extent / count) / part.extent : piece / drawn;
    return Array.from({length: drawn}, (_, piece) => ({
        start: span.start + span.length * edge(piece),
        length: span.length * (edge(piece + 1) - edge(piece)),
        member: span.member + memberOfBlock(part.digits, Math.floor(piece * count / drawn)),
    })).filter(each => each.length > 0);
}

function spansOf(axes, pixels) {
    let spans = [{start: 0, length: 1, member: 0}];
    for (const parts of axes) {
        for (const part of parts.slice(0, parts.findLastIndex(each => each.digits.length) + 1)) {
            const room = Math.max(Math.floor(pixels / LEAST_BLOCK_PIXELS / spans.length), 1);
            spans = spans.flatMap(span => divideSpan(span, part, room));
        }
    }
    return spans;
}

/* The first few ranks that hold the first block, and how many do. */
function holdersOf(layout) {
    const digits = layout.axes.flat().flatMap(part => part.digits);
    const members = [];
    for (let member = 0; member < layout.count && members.length < MOST_STRIPES; member++) {
        if (digits.every(digit => Math.floor(member / digit.stride) % digit.size === 0)) {
            members.push(member);
        }
    }
    return {members, count: digits.reduce((left, digit) => left / digit.size, layout.count)};
}

/* The golden angle keeps near ranks far apart in hue. */
function rankColour(rank) {
    return `hsl(${(212 + rank * 137.508) % 360}, 52%, ${rank % 2 ? 78 : 71}%)`;
}

function paintBlock(pen, box, holders, count) {
    paintStripes(pen, box, holders.map(rankColour));
    const texts = [holders.join(" ") + (count > holders.length ? " …" : ""), holders[0] + (count > 1 ? "…" : "")];
    const text = box.height > 14 && texts.find(each => pen.measureText(each).width + 4 < box.width);
    if (text) {
        label(pen, text, box.x + box.width / 2, box.y + box.height / 2, "center", "#1d2733");
    }
}

/* The last cut dimension runs across, unless it is a matrix's first. The others run down. */
function drawBlocks(text, ranks, width, height) {
    const layout = parseLayout(text, ranks);
    const lastCut = layout.axes.findLastIndex(parts => parts.some(part => part.digits.length));
    const across = lastCut === 0 && layout.axes.length > 1 ? 1 : Math.max(lastCut, 0);
    const holders = holdersOf(layout);
    const columns = spansOf(layout.axes.slice(across), width);
    const pen = createPen(width, height);
    for (const row of spansOf(layout.axes.slice(0, across), height)) {
        for (const column of columns) {
            const box = {x: column.start * width, y: row.start * height,
                         width: column.length * width, height: row.length * height};
            const first = layout.first + row.member + column.member;
            paintBlock(pen, box, holders.members.map(member => first + member), holders.count);
        }
    }
    pen.canvas.title = text;
    return pen.canvas;
}

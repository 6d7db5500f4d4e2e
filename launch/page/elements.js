/* Making elements and numbers. Text from the report only ever becomes text nodes. */

function element(tag, className, ...children) {
    const made = document.createElement(tag);
    made.className = className;
    made.append(...children);
    return made;
}

function fill(id, ...children) {
    document.getElementById(id).replaceChildren(...children);
}

/* Appends a page of items, and a button for the next. */
function appendInPages(parent, items, pageSize, show, start = 0) {
    const end = start + pageSize;
    parent.append(...items.slice(start, end).map(show));
    if (end < items.length) {
        const more = element("button", "", `${items.length - end} more`);
        more.onclick = () => {
            more.remove();
            appendInPages(parent, items, pageSize, show, end);
        };
        parent.append(more);
    }
    return parent;
}

/* A drawing context in CSS pixels, which stays sharp on a dense screen. */
function createPen(width, height) {
    const canvas = element("canvas", "");
    const density = window.devicePixelRatio;
    canvas.width = width * density;
    canvas.height = height * density;
    canvas.style.width = `${width}px`;
    canvas.style.height = `${height}px`;
    const pen = canvas.getContext("2d");
    pen.scale(density, density);
    pen.font = "11px system-ui, 'Liberation Sans', sans-serif";
    pen.textBaseline = "middle";
    return pen;
}

function label(pen, text, x, y, align, colour = "#66727f") {
    pen.fillStyle = colour;
    pen.textAlign = align;
    pen.fillText(text, x, y);
}

/* In slanted stripes, and with a gap to its neighbours if it is large enough. */
function paintStripes(pen, box, colours) {
    const reach = (box.width + box.height) / 2;
    const slanted = pen.createLinearGradient(box.x, box.y, box.x + reach, box.y + reach);
    colours.forEach((colour, index) => {
        slanted.addColorStop(index / colours.length, colour);
        slanted.addColorStop((index + 1) / colours.length, colour);
    });
    const gap = side => side > 5 ? 1 : 0;
    pen.fillStyle = slanted;
    pen.fillRect(box.x, box.y, box.width - gap(box.width), box.height - gap(box.height));
}

function legend(entries) {
    return element("div", "legend", ...entries.map(({colour, text}) => {
        const swatch = element("i", "");
        swatch.style.background = colour;
        return element("span", "", swatch, text);
    }));
}

function scaled(amount, step, units) {
    const power = Math.min(Math.max(Math.floor(Math.log(amount) / Math.log(step)), 0), units.length - 1);
    return `${Number((amount / step ** power).toPrecision(3))} ${units[power]}`.trim();
}

function bytesText(bytes) {
    return scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]);
}

function secondsText(seconds) {
    return scaled(seconds * 1e6, 1000, ["µs", "ms", "s"]);
}

function sum(items, amountOf) {
    return items.reduce((total, item) => total + amountOf(item), 0);
}

function largest(items, amountOf) {
    return items.reduce((most, item) => Math.max(most, amountOf(item)), 0);
}

function groupBy(items, keyOf) {
    const groups = new Map();
    for (const item of items) {
        const key = keyOf(item);
        groups.has(key) ? groups.get(key).push(item) : groups.set(key, [item]);
    }
    return groups;
}

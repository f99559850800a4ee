// Helpers for exported JavaScript. Each export copies the ones that it calls.


/** A row that can't be scored, and why. */
class _Unscored extends Error {}


function _value(row, name) {
    if (!Object.prototype.hasOwnProperty.call(row, name)) throw new _Unscored(`the row has no ${name}`);
    return row[name];
}


function _folded(text) {
    return text.trim().toLowerCase().replace(/[\xa0\u202f]/g, " ").normalize();
}


/** NaN for a value that is missing and may be. Anything else that can't be read spoils the row. */
function _absent(name, value, optional, complaint) {
    const text = _folded(String(value ?? ""));
    if (!BLANKS.includes(text)) throw new _Unscored(`${name} is "${String(value).slice(0, 40)}", ${complaint}`);
    if (!optional) throw new _Unscored(`${name} is missing`);
    return NaN;
}


function _parsed(value) {
    if (["number", "bigint", "boolean"].includes(typeof value)) return Number(value);
    const text = typeof value === "string" ? value.trim().toLowerCase() : "";
    return /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/.test(text) ? Number(text) : NaN;
}


function _without(row, name, blanks) {
    return blanks.includes(_folded(String(_value(row, name)))) ? { [name]: null } : row;
}


/** As a program would write them, or "" if they have no reading or two. */
function _digits(digits, layout) {
    if (new RegExp(`^${TWO_READINGS}$`).test(digits)) {
        const role = digits.includes(",") ? layout.comma : layout.point;
        return role ? digits.replace(/[.,]/, role === "decimal" ? "." : "") : "";
    }
    const mark = Object.keys(GRAMMARS).find((each) => new RegExp(GRAMMARS[each]).test(digits));
    return mark ? digits.replace(new RegExp(`[^-+0-9e${mark}]`, "g"), "").replace(mark, ".") : "";
}


/** The number in text such as 15% or ($1,200), or NaN; and its unit. */
function _amount(text, layout) {
    const tidy = text.trim().toLowerCase().normalize("NFKC")
        .replace(/[\u2212\u2013]/g, "-").replace(/\u2019/g, "'").replace(/\u03bc/g, "\xb5");
    const parts = new RegExp(NUMBER_PARTS, "u").exec(tidy)?.groups;
    if (!parts) return [NaN];
    const unit = parts.before ?? parts.after;
    const marks = [parts.open, parts.sign, parts.inner, parts.shut, parts.end].join("");
    const sign = { "": 1, "+": 1, "-": -1, "()": -1 }[marks];
    const exponent = unit === "%" ? layout.percent : "";
    if (exponent === null || (unit && layout.units.length && !layout.units.includes(unit))) return [NaN];
    return [sign * _parsed(_digits(parts.digits, layout) + exponent), unit];
}


/** A row in which text such as 15% or $1,200 has become its number. */
function _plain_number(row, name, layout) {
    const value = _value(row, name);
    let unit;
    let number = _parsed(value);
    if (typeof value === "string" && /\p{Nd}/u.test(value)) {
        [number, unit] = _amount(value, layout);
        if (Number.isNaN(number)) {
            throw new _Unscored(`${name} is "${value.slice(0, 40)}", which is not a number as training wrote them`);
        }
    }
    if (unit !== "%" && number > 0 && number < layout.least_plain) {
        throw new _Unscored(`${name} is "${value}", which may be a fraction or a percent: give its % sign`);
    }
    return Number.isNaN(number) ? row : { [name]: number };
}


function _number(row, name, optional = false) {
    const value = _value(row, name);
    const number = _parsed(value);
    return Number.isNaN(number) ? _absent(name, value, optional, "which is not a number") : number;
}


/** A number that may also be written as true or false. */
function _flag(row, name, optional = false) {
    const place = ["false", "true"].indexOf(String(_value(row, name)).trim().toLowerCase());
    return place >= 0 ? place : _number(row, name, optional);
}


/** Days since 1970, or NaN for a day that doesn't exist or has two readings. */
function _day(parts, { order, last_year: last }) {
    let year = Number(parts.year);
    let day = Number(parts.day ?? 1);
    let month = MONTHS.indexOf(parts.month.slice(0, 3)) + 1 || Number(parts.month);
    if (parts.year.length === 2) year = last === null ? NaN : last - ((last - year) % 100);
    if (parts.between && day !== month) {
        if (month > 12 || (day <= 12 && order === "month")) [day, month] = [month, day];
        else if (day <= 12 && order === null && parts.between[0] !== ".") return NaN;
    }
    const date = new Date(0);
    date.setUTCFullYear(year, month - 1, day);
    const exists = year > 0 && date.getUTCMonth() === month - 1 && date.getUTCDate() === day;
    return exists ? date / 864e5 : NaN;
}


/** Since midnight in UTC, or NaN for a time that doesn't exist. */
function _microseconds({ hour = 0, minute = 0, second = 0, half, east = "+0", east_minutes = 0 }) {
    if (hour > (half ? 12 : 24) || minute > 59 || second >= 61) return NaN;
    const hours = half ? (hour % 12) + 12 * (half === "pm") : hour;
    const minutes = 60 * (hours - east) + Number(minute) - Number(east[0] + east_minutes);
    return minutes * 60e6 + Math.floor(second * 1e6 + 1e-4);
}


/** Days since 1970. Text without a time zone is in UTC. */
function _date(row, name, layout, optional = false) {
    const value = _value(row, name);
    let days = NaN;
    if (value instanceof Date) {
        days = value / 864e5;
    } else {
        const text = String(value).trim().toLowerCase().normalize("NFKC");
        const pattern = DATE_PATTERNS.find((each) => new RegExp(each).test(text));
        const parts = pattern && new RegExp(pattern).exec(text).groups;
        if (parts) days = (_day(parts, layout) * 864e8 + _microseconds(parts)) / 864e8;
    }
    return Number.isNaN(days) ? _absent(name, value, optional, "which is not a date with one reading") : days;
}


/** The place of the row's level. Text goes as it is, in lower case, or by the number that it spells. */
function _place(value, [exact, folded, spelt, numbers]) {
    const text = String(value ?? "").trim();
    const isNumber = ["number", "bigint"].includes(typeof value) && Math.abs(Number(value)) < 2 ** 53;
    return isNumber
        ? numbers.get(Number(value))
        : (exact.get(text) ?? folded.get(_folded(text)) ?? spelt.get(_parsed(text)));
}


function _level(row, name, readings) {
    const value = _value(row, name);
    return _place(value, readings) ?? _absent(name, value, false, "a level not seen in training");
}


/** The place of the row's group, which is `fresh` if training didn't see it or the row has none. */
function _known_or_new(row, name, readings, fresh) {
    return _place(row[name], readings) ?? fresh;
}


/** The place of the row's level, which is `fresh` if training didn't see it. */
function _known_or_average(row, name, readings, fresh, blanks) {
    const value = _value(row, name);
    const place = _place(value, readings);
    if (place === undefined && blanks.includes(_folded(String(value ?? "")))) throw new _Unscored(`${name} is missing`);
    return place ?? fresh;
}


function _group(row, name, prefix, width) {
    const flat = (value) => (value?.[Symbol.iterator] && typeof value === "object" ? [...value].flatMap(flat) : [value]);
    if (row[name] == null) return Array.from({ length: width }, (_, place) => _number(row, prefix + (place + 1)));
    const values = flat(row[name]);
    if (values.length !== width) throw new _Unscored(`${name} has ${values.length} numbers, not ${width}`);
    return values.map((value, place) => {
        const number = _parsed(value);
        return Number.isNaN(number) ? _absent(prefix + (place + 1), value, false, "which is not a number") : number;
    });
}


function _dot(values, slopes, centres = []) {
    return values.reduce((total, value, place) => total + slopes[place] * (value - (centres[place] ?? 0)), 0);
}


function _pick(table, place) {
    return table[place] ?? NaN;
}


function _search(knots, value) {
    return knots.filter((knot) => knot <= value).length;
}


function _find(places, key) {
    return places.get(key) ?? places.size;
}


/** Straight lines between the knots, and level beyond them. */
function _interpolate(knots, values, value) {
    if (Number.isNaN(value)) return NaN;
    const after = _search(knots, value);
    if (after === 0 || after === knots.length) return values[Math.max(after - 1, 0)];
    const share = (value - knots[after - 1]) / (knots[after] - knots[after - 1]);
    return values[after - 1] + share * (values[after] - values[after - 1]);
}


/** The value of a number's bin, which includes its left edge or else its right. */
function _steps(edges, values, value, right = false) {
    if (Number.isNaN(value)) return NaN;
    return values[edges.filter((edge) => (right ? edge < value : edge <= value)).length];
}


/** Bilinear interpolation, in a table that is listed row by row. */
function _grid(table, width, row, column) {
    const [above, below] = [Math.floor(row), Math.ceil(row)].map((place) => {
        const left = table[width * place + Math.floor(column)];
        return left + (column % 1) * (table[width * place + Math.ceil(column)] - left);
    });
    return above + (row % 1) * (below - above);
}


function _refuse(row, names, complaint) {
    const values = names.map((name) => (name in row ? `${name} is "${String(row[name]).slice(0, 40)}"` : name));
    throw new _Unscored(`${values.join(" and ")}, ${complaint}`);
}


function _ranking(names, pushes, count) {
    const order = names.map((_, place) => place).filter((place) => pushes[place] > 0);
    order.sort((first, second) => pushes[second] - pushes[first]);
    return [...order.map((place) => names[place]), ...Array(count).fill(null)];
}


function _finite(value) {
    if (!Number.isFinite(value)) throw new _Unscored("the formula has no finite answer for these values");
    return value;
}
